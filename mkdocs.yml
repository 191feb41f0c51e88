site_name: lsqcore
site_dir: build/site
theme: readthedocs
nav:
  - index.md
  - solving.md
  - sparse.md
  - penalties.md
  - data.md
  - models.md
  - panels.md
  - inference.md
  - smoothing.md
  - curves.md
  - streaming.md
  - compiled.md
  - accuracy.md
  - moving.md
  - benchmarks.md
  - reference.md
  - development.md
plugins:
  - search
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
