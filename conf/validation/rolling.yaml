about: Expanding window; trains on everything released before each origin
_target_: outsample.schemes.Rolling
gap: 0  # periods between the cutoff and the origin
refit: auto  # origins per fit; auto makes at most 60 fits
