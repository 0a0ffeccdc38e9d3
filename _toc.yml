format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/quickstart
      - file: notebooks/report
  - caption: How PØDA works
    chapters:
      - file: notebooks/domain_shift
      - file: notebooks/clip_space
      - file: notebooks/pin
      - file: notebooks/style_mining
      - file: notebooks/adaptation
  - caption: The paper's tables
    chapters:
      - file: notebooks/main_results
      - file: notebooks/ablation_prompts
      - file: notebooks/ablation_layers
      - file: notebooks/ablation_style_count
      - file: notebooks/ablation_init
      - file: notebooks/ablation_steps
      - file: notebooks/ablation_freezing
      - file: notebooks/ablation_pretraining
      - file: notebooks/generalisation
      - file: notebooks/architectures
      - file: notebooks/baselines
      - file: notebooks/uncommon_conditions
  - caption: Your own images
    chapters:
      - file: notebooks/your_data
  - caption: Manual
    chapters:
      - file: book/manual/commands
      - file: book/manual/settings
      - file: book/manual/evidence
      - file: book/manual/data
      - file: book/manual/own-data
      - file: book/manual/models
      - file: book/manual/api
      - file: book/manual/contributing
      - file: book/references
