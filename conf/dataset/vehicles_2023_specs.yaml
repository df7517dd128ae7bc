about: CO2 of 833 vehicles of 2023, g/km, from their specifications alone
credit: Natural Resources Canada. Open Government Licence – Canada.
source: {_target_: outsample.data_contracts.sources.vehicles.year_2023}
target: co2
group: make
features: [make, vehicle_class, engine_size, cylinders, transmission, fuel]
columns:
  co2: {type: number, min: 0, max: 1000, nullable: false}
  engine_size: {type: number, min: 0, max: 10, nullable: false}
  cylinders: {type: integer, min: 1, max: 16, nullable: false}
  fuel: {type: text, choices: [X, Z, D, E, "N"], nullable: false}
horizon: 0
shuffle_by: all  # the same split, whichever features are used
