title: "PØDA and Instance-Warp, re-run"
author: The poda-nb maintainers
copyright: "2027"

# The book's address on GitHub, as https://github.com/OWNER/NAME. It switches on the download,
# Colab and Binder buttons. After changing it, run `poda-nb refresh` and commit the notebooks.
repository:
  url: ""
  branch: main

only_build_toc_files: true
exclude_patterns: [".*", _build, runs, tests, "**.ipynb_checkpoints"]

# `poda-nb` executes chapters with papermill; the build only renders them.
execute:
  execute_notebooks: "off"

bibtex_bibfiles: [book/references.bib]

html:
  favicon: book/_static/favicon.svg
  use_multitoc_numbering: false
  home_page_in_navbar: true

sphinx:
  recursive_update: true
  config:
    # Named in full to leave out Thebe, which we do not use and which logs an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_exercise
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
      - sphinxcontrib.katex
    bibtex_reference_style: author_year
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [tables.js, solutions.js]
    # KaTeX is served from the site itself, so maths renders with no network.
    katex_css_path: katex/katex.min.css
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_render_plugin: poda-nb  # gives each figure its alt text
    html_context:
      default_mode: auto  # light or dark, as the reader's system is
    html_theme_options:
      navbar_persistent: []  # else the search box appears twice
