about: Temporal Fusion Transformer
_target_: outsample.models.networks.tft.TFT
lookback: auto
hidden: 16
heads: 4
dropout: 0.1
quantiles: [0.1, 0.5, 0.9]  # the median is the prediction
quantile_source: calibrated
epochs: 40
learning_rate: 0.005
batch_size: 32
weight_decay: 0.0
stop_early: true
patience: 8
space:
  hidden: [8, 16, 32]
  heads: [1, 2, 4]
  dropout: {low: 0, high: 0.3}
  learning_rate: {low: 0.001, high: 0.02, log: true}
