// A phone shows each line of a wide table as a card, in which a cell must name its column.
document.addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("table.table:has(th:nth-child(3))")) {
    const titles = [...table.querySelectorAll("thead th")].map((title) => title.textContent);
    for (const cell of table.querySelectorAll("tbody td")) {
      cell.dataset.column = titles[cell.cellIndex];
    }
    table.classList.add("cards");
  }
});
