about: Chronos, pretrained on other series and possibly on this one (optional extra)
_target_: outsample.models.adapters.chronos.Chronos
weights: amazon/chronos-2  # a name on the Hugging Face hub, or a folder
context: 2048
space:
  context: [32, 128, 512, 2048]
