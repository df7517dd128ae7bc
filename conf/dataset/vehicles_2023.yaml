defaults: [vehicles_2023_specs, _self_]
about: CO2 of 833 vehicles of 2023, g/km, from all columns, fuel consumption included
# All but the model's name, which is nearly a key.
features: [year, make, vehicle_class, engine_size, cylinders, transmission, fuel,
           city, highway, combined, combined_mpg, co2_rating, smog_rating]
columns:
  city: {type: number, min: 0, nullable: false}
  highway: {type: number, min: 0, nullable: false}
  combined: {type: number, min: 0, nullable: false}
  combined_mpg: {type: number, min: 0, nullable: false}
  co2_rating: {type: integer, min: 1, max: 10}
  smog_rating: {type: integer, min: 1, max: 10}
