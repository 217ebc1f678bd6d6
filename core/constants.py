"""The numbers that change statistical answers, each with its reason.

Numbers that change only speed or memory stand beside the code that they serve. The penalty path and the
training schedule of a kind of model are part of that method, and stand in its file under `methods/`.
"""

# Probabilities

#: The share given to a class that the training rows lack, which keeps its intercept finite.
ABSENT_CLASS_PROBABILITY = 1e-6
#: The floor of a probability in the log loss, so that one certain error does not make a mean infinite.
LEAST_PROBABILITY = 1e-15
#: The bounds of the factor on the log odds in a calibration. Without errors to see, it would grow without
#: end.
SHARPNESS = (1 / 32, 16)
#: The precision of the prior on a calibration's offsets: a few dozen rows say little of where a boundary is.
OFFSET_PRECISION = 10

#: A calibration for new environments supposes that this many more were seen, in which the model was no better
#: than chance. A few environments that all went well then leave it short of certain.
FAILING_ENVIRONMENTS = 0.25

# Preprocessing

#: A column whose sd is below this share of its mean varies only by the rounding of a float64.
ROUNDING_SD = 1e-14
#: With fewer samples in an environment, a rank or a z-score within it is mostly chance.
LEAST_ROWS_TO_RANK = 10
#: A column needs this many values for each one that is called wild.
VALUES_FOR_EACH_WILD = 6
#: A few values say little of their column's range, so with fewer than this a wild value must lie further out.
VALUES_FOR_A_RANGE = 30
#: The most wild values at one end of a column, or 1% of the rows if that is more. More are a kind of sample.
MOST_WILD = 5
#: A column whose range is this many interquartile ranges has a long tail. A normal one's is 3 to 5.
LONG_TAIL = 6.0
#: The share of the training values that lies beyond a feature's usual values, on each side.
UNUSUAL_SHARE = 0.1
#: Features with less than this share of a model's importance hardly move a prediction, whatever their units.
SLIGHT_IMPORTANCE = 0.01
#: New values whose spread is this many times the training values', or that much smaller, are in other units.
OTHER_SPREAD = 4.0

# Normalising within samples

#: With fewer features, a table is more likely a clinical one than the output of one assay. Counts are easier
#: to tell.
LEAST_SHARED_FEATURES, LEAST_COUNTED_FEATURES = 50, 20
#: A rank moves only by passing a neighbour, so the sds of intensities may span this factor for each feature.
SPAN_FOR_EACH_FEATURE = 5
#: No logarithm of a measurement is larger than this.
LARGEST_LOGARITHM = 40
#: Features share a unit if samples follow the others' profile of levels with this rank correlation. Arrays
#: and sequencing reach 0.6 to 0.95; centred or generated data have no such profile.
PROFILE_CORRELATION = 0.5
#: Logged values have sds within this factor of each other, and a jump by it between sds parts two units.
UNIT_FACTOR = 10.0
#: Intensities vary by factors, which skews them. This is the least median skewness, that of a 17% spread.
LEAST_SKEWNESS = 0.5
#: Counts are thinned if the outcome goes with sequencing depth at this p-value, and by this factor or more.
DEPTH_LEVEL, DEPTH_FACTOR = 0.01, 1.2
#: From this factor on, depth would also sway the scores, so the held-out samples are thinned too.
GROSS_DEPTH_FACTOR = 2.0
#: Under a cap below this, half of a ranked panel is kept for reference features. Its few markers may all rise
#: together, which leaves their ranks as they were.
SMALL_PANEL = 8
#: The size of a panel where no cap is given. Ranks among fewer features are coarse, and more add little.
USUAL_PANEL = 30
#: Ranks within a panel of k features move in steps of about 1/k. This over k² is the variance that they add,
#: so that a feature which moves by less than a step is not selected.
RANK_ROUNDING = 0.5
#: A panel with room to spare gets a reference feature at each of these distances, in sds, from a member's
#: mean.
REFERENCE_PLACES = (0.0, -0.7, 0.7)

# Differences between environments

#: The weight, in environments, of the median feature's shift in each feature's own. A few environments say
#: little of one feature.
PRIOR_ENVIRONMENTS = 2
#: An environment of this many rows counts half as much as a large one in the mean and variance of their
#: levels.
HALF_WEIGHT_ROWS = 10
#: Environments' mean outcomes are taken as signal if they follow what the features predict, at this p-value.
RANGE_LEVEL = 0.05
#: The ridge penalties of a panel's refit, as multiples of the loss's curvature without features. The heaviest
#: carries over best to a new environment, and the others serve strong signals.
PANEL_RIDGES = (1.2, 0.15, 0.01)
#: Few events say little of joint effects. A panel of risks therefore also tries this heavier ridge, and is
#: selected with this l2/l1, which lets correlated features enter together.
RISK_RIDGE, RISK_L2_RATIO = 5.0, 3.0
#: The standard errors by which another panel must beat the usual one, on held-out environments. Their rows
#: are not independent, and choosing freely among panels on a few of them does worse than keeping to one rule.
PANEL_ERRORS = 3.0
#: With this many rows for each feature of a panel, a fit can tell their joint effects. It then takes the best
#: of twice as many features, and tries the lighter ridges.
ROWS_TO_SPARE = 20
#: With fewer rows, a panel is chosen among this many times its size: the features that predict best alone.
#: One that helps only by cancelling another's noise seldom does so in a new environment.
CANDIDATES = 5

#: A shortened network has at most this many features. An ensemble's further ones each serve a single member.
LONGEST_NETWORK_LIST = 100

# Fitting and tuning

#: A linear fit is solved when no optimality condition is off by more than this share of the penalty. Below
#: it, float32 rounding takes over.
FINAL_TOLERANCE = 2e-4
#: The same for a fit on an inner fold or a subsample, whose support has settled by then.
TRIAL_TOLERANCE = 1e-2
#: And for one of which only the held-out loss is wanted. The penalties of a path lie 17% apart.
LOSS_TOLERANCE = 5e-2
#: The members of an ensemble on an inner fold. One alone is more confident and less accurate than its
#: ensemble, and would mislead the choice.
TRIAL_MEMBERS = 2
#: A path is given up once its held-out loss is this share above its lowest, and is not coming back.
RISE = 0.03
#: With more than `FINE_ROWS`, this many standard errors are enough: the curve is then smooth, and may never
#: rise by 3%.
RISE_ERRORS = 0.5
#: Of a sparse matrix, the inner folds use about this many rows, which is enough to tell settings apart, and
#: at least this many of each class.
SPARSE_TUNING_ROWS, LEAST_TUNING_ROWS = 5000, 25
#: With more rows than this, inner folds can tell apart networks that differ in their last few features.
FINE_ROWS = 200
#: Two features with this correlation are identical twins, of which a tuned SIER-net keeps one.
TWIN_CORRELATION = 0.99
#: Given epochs were too few if the objective fell by more than this share over their last fifth.
STILL_FALLING = 0.05
#: A network whose loss ends this many times above that of the model without features has diverged.
DIVERGENCE = 10

# Maps of images

#: The FWHMs that `data.smoothing: auto` tries, in voxels and in the order of preference. The first finds
#: regions of about 30 to 1,000 voxels, the second keeps the edges of strong ones, the third finds faint ones.
SMOOTHING_VOXELS = (2.5, 1.5, 4.0)
#: The standard errors by which a later width, or single voxels, must beat an earlier one on the inner folds.
MAP_ERRORS = 2.0
#: And the log loss by which they must, or a scattered map would win by making near-certain predictions surer.
MAP_MARGIN = 0.02
#: The chance that noise makes a significant peak anywhere in the brain mask, by Bonferroni's bound.
PEAK_LEVEL = 0.05
#: A region ends where the smoothed effect falls to this share of its peak. A blurred straight edge lies at a
#: half. A round one lies lower, and noise raises the peak.
REGION_EDGE = 0.4
#: The most regions of a map. Beyond that a pattern is too fine for regions.
MOST_REGIONS = 100
#: The rows from which a smoothed voxel's noise is estimated. More would lower the threshold by under 4%.
NOISE_ROWS = 200
#: Without regions, a method chooses among this many voxels: those that predict best alone.
SCREENED_VOXELS = 1000
#: The ridges of a discriminant, as shares of a feature's variance, and the least, which lets it be solved.
DISCRIMINANT_RIDGES, LEAST_RIDGE = (3.0, 0.6, 0.03), 1e-5
#: The means of k selected voxels are shrunk by the strength of the voxel at this many times k in their
#: ranking. At k itself, the last ones would have no weight left.
SHRINKING_RANK = 2

# The invariant search

#: The level of the test that a fit is the same everywhere. It is low because many sets are tested.
INVARIANCE_LEVEL = 0.005
#: The share of its size by which a coefficient may differ between environments, as real ones always do. The
#: first is small, since a shortcut may differ by little more. The search takes the next only where it finds
#: nothing.
TOLERATED_DIFFERENCES = (0.1, 0.3)
#: The default price of disagreement, so high that a set which the test rejects does not win.
GAMMA = 1000.0
#: Below this γ, disagreement is a price to pay, and no member is challenged for it.
STRICT_GAMMA = 20.0
#: Two sets are rivals if the test of their union has a p-value below this conventional level.
RIVAL_LEVEL = 0.05
#: A member with a p-value below this, beside a rival set, still tells something of the outcome.
DIRECT_LEVEL = 0.01
#: Twice the log of the prior odds for each such member, so that of two invariant sets the fuller one wins.
MEMBER_ODDS = 4.0
#: The share of its χ² that a member must keep when others join it. An effect of the outcome would take more.
FADING = 0.7
#: The most members of a set. The test has little power with more, and its cost grows with their cube.
MOST_MEMBERS = 40
#: The weight, in rows, of the pooled noise level in an environment's own, which steadies small environments.
PRIOR_ROWS = 3
#: How much sharper or flatter than the average an environment's class boundary may be, through label noise.
MOST_SHARPER = 4.0

# Inference

#: Losses that differ by less than this share are equal: that is the precision to which fits are solved.
EQUAL_LOSSES = 1e-3
#: A selected feature uses more than the one degree of freedom of its weight, since it was picked from many.
DEGREES_FOR_EACH_FEATURE = 2
#: The features that each half votes for in stability selection: the size of a usual short panel.
VOTES = 15
#: A half's fit has this many times as many features as it votes for. The first to enter a path are often mere
#: correlates of several true features, and lose their weight once those are in.
VOTING_DEPTH = 5
#: No feature is called stable at a lower rate than this, however seldom chance would reach it.
LEAST_RATE = 0.25
#: At least this share of the votes is taken to be left for useless features.
LEAST_SPARE_VOTES = 0.25
#: Features with this correlation share two thirds of their variance, and few rows cannot tell which one acts.
SUBSTITUTE_CORRELATION = 0.8
#: The rows for each feature, in every environment, from which least squares can fit the features together.
ROWS_FOR_EACH_FEATURE = 3
#: An environment that explains more than this share of the outcome's variance is called confounded with it.
CONFOUNDED = 0.5
