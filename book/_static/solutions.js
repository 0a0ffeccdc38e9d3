// A solution's bar opens it, but the toggle ignores clicks on the link and words inside the bar.
document.addEventListener(
  "click",
  (event) => {
    const bar = event.target.closest(".solution > .admonition-title");
    if (bar && bar !== event.target) {
      event.preventDefault();
      event.stopPropagation();
      bar.click();
    }
  },
  true,
);
