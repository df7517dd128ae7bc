about: The Theta method
_target_: outsample.models.statistical.Theta
theta: 2.0
seasonal: auto
space:
  theta: {low: 1, high: 10, log: true}
  seasonal: [auto, additive, none]
