about: LSTM network on a look-back window
_target_: outsample.models.networks.lstm.LSTM
lookback: auto
hidden: 16
layers: 1
dropout: 0.1
aim: auto  # mean or median; auto follows the metric
epochs: 50
learning_rate: 0.005
batch_size: 32
weight_decay: 0.0
stop_early: true
patience: 10
space:
  hidden: [8, 16, 32, 64]
  dropout: {low: 0, high: 0.4}
  learning_rate: {low: 0.001, high: 0.03, log: true}
