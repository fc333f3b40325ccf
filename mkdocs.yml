site_name: uqsa
site_description: A model compiler for biochemical reaction networks
strict: true
use_directory_urls: false  # so that the site opens from a folder
hooks: [docs/hooks.py]
watch: [README.md, runtime]
exclude_docs: |
  /*.py
  /members.toml
  __pycache__/

theme:
  name: readthedocs
  highlightjs: false  # which would come from the network
  navigation_depth: 3
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [runtime]
          options:
            extensions: [docs/hooks.py:FencedExamples]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            show_if_no_docstring: true
            show_attribute_values: false
            separate_signature: true
            inherited_members: true
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

nav:
  - Start:
      - Overview: index.md
      - tutorial.md
      - examples/README.md
      - examples/blots/README.md
      - from-r.md
  - Models and data: [tables.md, data.md, sbml.md, petab.md, python.md, priors.md, convert.md]
  - Simulation: [simulation.md, stochastic.md]
  - Calibration: [choosing.md, fitting.md, sampling.md, abc.md]
  - Analysis: [identifiability.md, comparing.md, advice.md, sensitivity.md, designs.md]
  - Publishing: [report.md, figures.md, methods.md]
  - Other machines: [export.md, mpi.md]
  - Reference: [reference.md, api.md, commands.md, CHANGELOG.md]
  - Inside: [benchmarks.md, architecture.md]
