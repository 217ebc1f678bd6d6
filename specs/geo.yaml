# Woetzel et al. 2014: synovial tissue from two centres, as GEO's series matrices, made into one study.
# Copy this file beside GSE55235_series_matrix.txt.gz and GSE55457_series_matrix.txt.gz.
#
#   sparsinv train geo.yaml
data:
  path:
    - {path: GSE55235_series_matrix.txt.gz, target: disease state}
    - {path: GSE55457_series_matrix.txt.gz, target: clinical status}
  target: diagnosis
  classes:
    control: [healthy control, normal control]
    osteoarthritis: [synovial tissue isolated from osteoarthritic joint]
model: {kind: elastic_net, max_features: 30}
