site_name: huberfit
theme: readthedocs
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - tutorial.md
  - index.md
  - Regression:
      - choosing-tau.md
      - inference.md
      - formulas.md
      - sparse.md
      - robust-family.md
      - beyond-linear.md
      - gallery.md
      - command-line.md
  - Genomics:
      - many-responses.md
      - differential-expression.md
      - gwas.md
      - cis.md
      - cis-measurements.md
      - prediction-weights.md
      - file-formats.md
  - Beyond one machine:
      - distributed.md
      - clusters.md
  - Reference:
      - migrating.md
      - api.md
      - mathematics.md
      - benchmarks.md
      - architecture.md
