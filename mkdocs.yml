site_name: Liangyi
site_description: Data-parallel kernels in Python, on every SIMD lane of every core
site_dir: build/site
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [CHANGELOG.md, python/liangyi]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Its fonts would come from the network.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false # Only the sources are read, so nothing need be built.
            docstring_options:
              warnings: false # Of parameters that have no type, or that share a line.

nav:
  - Start:
      - index.md
      - tutorial.md
      - examples.md
      - platforms.md
  - Guides:
      - speed.md
      - debugging.md
      - autodiff.md
      - distributed.md
      - differences.md
      - quadrants.md
      - from-numpy.md
  - Topics:
      - Kernels: [language.md, safety.md, maths.md]
      - Data: [data.md, layouts.md, arrays.md, textures.md, meshes.md, checkpoints.md, pickling.md]
      - Libraries: [windows.md, libraries.md, geometry.md, solvers.md]
      - Speed: [profiling.md, fusion.md, compiling.md, performance.md, benchmarks.md, probe.md]
      - Targets: [backends.md, shaders.md, cpp.md, export.md]
  - Reference:
      - reference.md
      - runtime.md
      - cli.md
      - editors.md
      - changelog.md
  - Internals:
      - architecture.md
      - glossary.md
      - development.md
      - testing.md
      - gpu-testing.md
      - porting.md
