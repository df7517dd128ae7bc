about: Like rolling, on a window of fixed length
_target_: outsample.schemes.Sliding
gap: 0
refit: auto
window: auto  # periods; auto is as many as the first fit has
