about: China's transport CO2, Mt, and four predictors, 1990 to 2024
credit: IEA-EDGAR CO2 (CC BY-NC-ND 4.0); World Bank (CC BY 4.0); National Bureau of Statistics of China.
source:
  _target_: outsample.data_contracts.sources.transport.china
  # No readable copy of the yearbook's table for these years was found. The values are 100 less
  # its "primary electricity and other" share as a model recalled it. They are confirmed only
  # indirectly: with them, the study's OLS, SVR, XGBoost and SHAP figures come out within 0.001.
  early_ec:
    {1990: 94.9, 1991: 95.2, 1992: 95.1, 1993: 94.8, 1994: 94.3,
     1995: 93.9, 1996: 94.0, 1997: 93.6, 1998: 93.5, 1999: 94.1}
target: co2
time: year
features: [gdp, urb, ec, trnsp]
frequency: annual
gaps: false
columns:
  co2: {type: number, min: 0, nullable: false}
  gdp: {type: number, min: 0, nullable: false}  # per head, current US$
  urb: {type: number, min: 0, max: 100, nullable: false}  # urban share of the population, %
  ec: {type: number, min: 0, max: 100, nullable: false}  # fossil share of energy, %
  trnsp: {type: number, min: 0}  # freight, 100 million ton-km
start: 2010
