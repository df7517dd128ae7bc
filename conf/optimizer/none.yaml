about: No search; the model's settings as they are
_target_: null
