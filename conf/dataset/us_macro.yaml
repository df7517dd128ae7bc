about: US real GDP and other quarterly figures, 1959 to 2009
credit: Federal Reserve Bank of St. Louis and Bureau of Labor Statistics. Public domain; ships with statsmodels.
source: {_target_: outsample.data_contracts.sources.embedded.us_macro}
target: realgdp
time: quarter
features: [unemp, tbilrate, infl]
frequency: quarterly
gaps: false
columns:
  realgdp: {type: number, min: 0, nullable: false}
  unemp: {type: number, min: 0, max: 100, nullable: false}
  tbilrate: {type: number, min: -5, max: 100, nullable: false}
  infl: {type: number, min: -100, max: 100, nullable: false}
learn: growth
