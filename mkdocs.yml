site_name: lsqcore
site_dir: build/site
use_directory_urls: false # The manual can then be read straight from the disk.
hooks: [docs/hooks.py]
exclude_docs: "*.py*"
not_in_nav: gallery/*
extra_css: [style.css]
validation: {anchors: warn, omitted_files: warn}
theme:
  name: readthedocs
  highlightjs: false # Pygments does it when the manual is built.
nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - gallery.md
      - moving.md
  - Jobs:
      - solving.md
      - constraints.md
      - sparse.md
      - regression.md
      - inference.md
      - validation.md
      - panels.md
      - smoothing.md
      - curves.md
      - series.md
      - windows.md
      - classifiers.md
      - streaming.md
      - compiled.md
  - Look up:
      - data.md
      - formulas.md
      - accuracy.md
      - methods.md
      - storage.md
      - benchmarks.md
      - reference.md
      - development.md
markdown_extensions:
  - md_in_html
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - markdown-exec:
      languages: [python, pycon]
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false # It would import kernels that this processor cannot run.
            docstring_style: numpy
            docstring_options: {warnings: false} # Parameters are documented in groups.
            filters: ["!^_", "!^(bind|factors|terms?|inputs|arguments|replace|as_vector|as_columns)$"]
            heading_level: 3
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
