about: Transport CO2 of 205 countries, Mt, 1990 to 2024
credit: IEA-EDGAR CO2 (CC BY-NC-ND 4.0); World Bank (CC BY 4.0); Energy Institute via Our World in Data.
source: {_target_: outsample.data_contracts.sources.transport.world}
target: co2
time: year
group: iso3
features: [gdp, urb, ec, year]
frequency: annual
gaps: false
columns:
  co2: {type: number, min: 0, nullable: false}
  gdp: {type: number, min: 0}
  urb: {type: number, min: 0, max: 100}
  ec: {type: number, min: 0, max: 100}
start: 2010
