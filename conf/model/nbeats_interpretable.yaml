about: N-BEATS as a trend plus a season, on the target's own past
_target_: outsample.models.networks.nbeats.InterpretableNBeats
lookback: auto
hidden: 64
layers: 4  # per block
blocks: 1  # for the trend, and as many for the season
degree: 1  # of the trend's polynomial
backcast_weight: 1.0  # keeps the trend and the season apart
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
  degree: [1, 2, 3]
  learning_rate: {low: 0.0003, high: 0.01, log: true}
  weight_decay: {low: 0.000001, high: 0.01, log: true}
