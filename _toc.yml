format: jb-book
root: book/index
parts:
  - caption: Start here
    chapters:
      - file: notebooks/quickstart
      - file: notebooks/reading_evidence
      - file: notebooks/report
      - file: book/map
  - caption: "Part I: how PØDA works"
    chapters:
      - file: book/parts/poda
      - file: notebooks/domain_shift
      - file: notebooks/clip_space
      - file: notebooks/pin
      - file: notebooks/style_mining
      - file: notebooks/adaptation
  - caption: "Part I: PØDA's tables"
    chapters:
      - file: book/parts/tables
      - file: notebooks/shifts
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
      - file: notebooks/detection
      - file: notebooks/classification
  - caption: "Part II: Instance-Warp"
    chapters:
      - file: book/parts/instance-warp
      - file: notebooks/scale_bias
      - file: notebooks/warping
      - file: notebooks/self_training
      - file: notebooks/warp_results
      - file: notebooks/ablation_warp_pu
      - file: notebooks/ablation_warp_placement
      - file: notebooks/warp_strategies
      - file: notebooks/warp_diagnosis
      - file: notebooks/warp_detection
  - caption: "Part III: beyond the papers"
    chapters:
      - file: book/parts/beyond
      - file: notebooks/better_recipe
      - file: notebooks/one_model
      - file: notebooks/photo_prompt
      - file: notebooks/warp_meets_pin
      - file: notebooks/explorer
      - file: notebooks/own_idea
  - caption: In practice
    chapters:
      - file: book/parts/practice
      - file: notebooks/your_data
      - file: notebooks/performance
      - file: book/manual/teaching
  - caption: Manual
    chapters:
      - file: book/manual/install
      - file: book/manual/commands
      - file: book/manual/parameters
      - file: book/manual/settings
      - file: book/manual/evidence
      - file: book/manual/data
      - file: book/manual/papers
      - file: book/manual/own-data
      - file: book/manual/models
      - file: book/manual/formats
      - file: book/manual/api
      - file: book/manual/scale
      - file: book/manual/limits
      - file: book/manual/troubleshooting
      - file: book/manual/publishing
      - file: book/manual/contributing
      - file: book/glossary
      - file: book/references
