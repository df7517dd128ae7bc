about: US transport CO2, Mt, monthly, 1973 to 2023
credit: US Energy Information Administration. Public domain.
source: {_target_: outsample.data_contracts.sources.transport.us}
target: co2
time: month
frequency: monthly
gaps: false
columns:
  co2: {type: number, min: 0, nullable: false}
last: 120
