defaults: [vehicles_2023_specs, _self_]
about: CO2 of 28,560 vehicles of 1995 to 2025, g/km, from their specifications alone
source: {_target_: outsample.data_contracts.sources.vehicles.all_years}
time: year
frequency: annual
start: 2016
