about: N-BEATS with generic blocks, on the target's own past
_target_: outsample.models.networks.nbeats.NBeats
lookback: auto
hidden: 64
layers: 4  # per block
blocks: 3
dropout: 0.0
aim: auto  # mean or median; auto follows the metric
epochs: 50
learning_rate: 0.001
batch_size: 32
weight_decay: 0.0
stop_early: true
patience: 10
space:
  hidden: [32, 64, 128]
  blocks: [1, 2, 3]
  learning_rate: {low: 0.0003, high: 0.01, log: true}
  weight_decay: {low: 0.000001, high: 0.01, log: true}
