about: Support vector regression
_target_: sklearn.svm.SVR
kernel: rbf
C: 1.0
epsilon: 0.1
gamma: scale
prepare: {scale_target: true}  # so that the settings suit a target in any unit
bounded: true
space:
  C: {low: 0.1, high: 100, log: true}
  epsilon: {low: 0.01, high: 0.5, log: true}
  gamma: {low: 0.001, high: 1, log: true}
