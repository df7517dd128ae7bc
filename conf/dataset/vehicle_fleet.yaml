about: Mean CO2 of each vehicle class by model year, g/km, 1995 to 2025
credit: Natural Resources Canada. Open Government Licence – Canada.
source: {_target_: outsample.data_contracts.sources.vehicles.fleet}
target: co2
time: year
group: vehicle_class
features: [engine_size, cylinders]
frequency: annual
columns:
  co2: {type: number, min: 0, max: 1000, nullable: false}
  engine_size: {type: number, min: 0, max: 10, nullable: false}
  cylinders: {type: number, min: 1, max: 16, nullable: false}
