site_name: gmrf
site_description: Gaussian Markov random fields on graphs
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, CHANGELOG.md, gmrf]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, search.highlight]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false # one entry may cover several, as in "alpha, beta:"
            docstring_section_style: list
            filters: ["!^_(?!_call__)", "!^(fit|predict)_data$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# docs/hooks.py adds index.md, changelog.md and the pages of the API reference.
nav:
  - Start: index.md
  - Learn: [model.md, notebooks.md]
  - Your data: [commands.md, formats.md, maps.md, saving.md, plots.md]
  - Fill in the gaps: [regression.md, classification.md, estimators.md, correct-and-smooth.md, networks.md]
  - Make benchmarks: [synthetic.md, oracles.md, lookalikes.md]
  - Learn the correlation: [correlation.md, pytorch.md, numpyro.md]
  - Sample and condition: generative.md
  - Disease maps and latent models: [counts.md, latent.md, cholesky.md]
  - Links and whole graphs: links-and-graphs.md
  - Evidence: [accuracy.md, performance.md]
  - More: [devices.md, migration.md, changelog.md, architecture.md]
  - API: [api.md]
