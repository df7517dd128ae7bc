about: Daily ground transport CO2 of six countries, Mt, 2022 to 2024, with gaps
credit: Carbon Monitor (doi:10.1038/s41467-020-18922-7), under its fair-use policy.
source: {_target_: outsample.data_contracts.sources.transport.carbon_daily}
target: co2
time: date
group: iso3
features: []
frequency: daily
columns:
  co2: {type: number, min: 0, nullable: false}
