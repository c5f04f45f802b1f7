site_name: cobnut
theme: readthedocs
strict: true
hooks: [docs/reference.py]
exclude_docs: |
  reference.py
  __pycache__
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - coming-from.md
  - Guides:
      - formulas.md
      - models.md
      - functions.md
      - emcee.md
      - constraints.md
      - odes.md
      - nuts.md
      - metropolis.md
      - modes.md
      - estimation.md
      - diagnosis.md
      - workflow.md
      - long-runs.md
      - scaling.md
  - Reference:
      - api.md
      - distributions.md
      - command-line.md
      - saving.md
      - performance.md
      - architecture.md
