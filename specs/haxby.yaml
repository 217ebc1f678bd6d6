# Haxby et al. 2001: eight categories of pictures from one slice, each run held out in turn.
#
#   sparsinv train haxby --set data.path=bold.nii.gz --set data.labels=attributes_literal.txt --set data.mask=mask.nii.gz
data:
  kind: nifti
  path: bold.nii.gz
  labels: attributes_literal.txt
  mask: mask.nii.gz
  columns: [category, run]
  target: category
  environment: run
  where: {category: [bottle, cat, chair, face, house, scissors, scrambledpix, shoe]}
model: {kind: elastic_net}
baselines: []
