title: Cross-lingual transfer for offensive language
author: The oxl contributors
copyright: "2027"
only_build_toc_files: true

repository:
  url: "" # https://github.com/OWNER/NAME adds the Colab and Binder buttons
  branch: main

bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: "off" # papermill has run them: see `oxl build`
  stderr_output: warn

sphinx:
  config:
    # Jupyter Book's own list, less Thebe, whose script fails on loading.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    autodoc_member_order: bysource
    autodoc_mock_imports: [safetensors, torch, transformers]
    autodoc_typehints: none
    default_role: literal
    html_context:
      default_mode: auto
    html_show_search_summary: false # a page opened from disk may not fetch them
    html_static_path: [book/_static]
    html_css_files: [oxl.css]
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the {type}
    nb_code_prompt_hide: Hide the {type}
    nb_merge_streams: true
