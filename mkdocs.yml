# Build with `mkdocs build --strict`, after `pip install ".[docs]"`.
site_name: sem
site_description: A spectral-element solver for seismic waves
use_directory_urls: false  # so that the pages open straight from the disk
exclude_docs: |
  /hooks.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, sem]

theme:
  name: material
  font: false  # the reader's own fonts, with nothing to download
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null  # the docstrings are plain prose
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

# The README's table has the same groups, which tests/test_docs.py checks.
nav:
  - Home: index.md
  - Tutorial:
      - First run: tutorial.md
      - examples.md
  - How-to:
      - mesher.md
      - models.md
      - accuracy.md
      - acquisition.md
      - media.md
      - boundaries.md
      - stepping.md
      - clusters.md
      - gradients.md
      - plots.md
      - export.md
      - specfem.md
  - Reference:
      - conventions.md
      - config.md
      - commands.md
      - api.md
      - meshes.md
      - files.md
      - misfits.md
      - output.md
  - Method:
      - method.md
      - validation.md
      - performance.md
      - peers.md
      - architecture.md
      - extending.md
  - Changelog: CHANGELOG.md
