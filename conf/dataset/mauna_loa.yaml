about: Atmospheric CO2 at Mauna Loa, ppm, monthly means, 1958 to 2001
credit: Keeling and Whorf, Scripps Institution of Oceanography. Public domain; ships with statsmodels.
source: {_target_: outsample.data_contracts.sources.embedded.mauna_loa}
target: co2
time: month
frequency: monthly
columns:
  co2: {type: number, min: 300, max: 500, nullable: false}
horizon: 12
last: 120
calendar: [month, time]  # the date is the only clue to the rate of growth
