site_name: ptrue
site_dir: build/site
strict: true
use_directory_urls: false # So that the site also opens from a folder.
exclude_docs: |
  /site_files.py
  __pycache__
hooks: [docs/site_files.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials: [tutorial-rag.md, tutorial-agent.md, tutorial-calibrate.md, glossary.md]
  - Checking answers: [observer.md, audit.md, guarantee.md, checks.md, reports.md]
  - Calibrating a model: [usage.md, data.md, grading.md, signals.md, policies.md, models.md, served.md]
  - In production: [gateway.md, review.md, files.md, scale.md]
  - Research: [studies.md, training.md]
  - Measurements: [results.md, replication.md, comparison.md]
  - Reference: [api.md, development.md]
