format: jb-book
root: notebooks/introduction
parts:
  - caption: First ideas
    numbered: 1
    chapters:
      - file: notebooks/background
  - caption: Does another language help?
    numbered: 1
    chapters:
      - file: notebooks/data
      - file: notebooks/method
      - file: notebooks/scratch
      - file: notebooks/monolingual
      - file: notebooks/transfer
      - file: notebooks/hunger
      - file: notebooks/encoders
  - caption: Looking closer
    numbered: 1
    chapters:
      - file: notebooks/errors
      - file: notebooks/confidence
      - file: notebooks/attention
      - file: notebooks/vocabulary
  - caption: Does another corpus help?
    numbered: 1
    chapters:
      - file: notebooks/hasoc_corpora
      - file: notebooks/hasoc_svm
      - file: notebooks/hasoc_external
      - file: notebooks/hasoc_ensembles
      - file: notebooks/hasoc_matrix
  - caption: Putting it to use
    numbered: 1
    chapters:
      - file: notebooks/cost
      - file: notebooks/few_labels
      - file: notebooks/hatecheck
      - file: notebooks/advice
  - caption: Taking stock
    numbered: 1
    chapters:
      - file: notebooks/verdicts
      - file: notebooks/explorer
      - file: notebooks/speed
  - caption: Teaching
    chapters:
      - file: notebooks/lab
      - file: notebooks/teaching
  - caption: Manual
    chapters:
      - file: book/running
      - file: book/files
      - file: book/classifier
      - file: book/evaluation
      - file: book/few_labels
      - file: book/corpora
      - file: book/finetuning
      - file: book/extending
      - file: book/store
      - file: book/api
      - file: book/performance
  - caption: Appendices
    chapters:
      - file: notebooks/precision_recall
      - file: notebooks/tuning
      - file: book/glossary
      - file: book/references
      - file: notebooks/status
