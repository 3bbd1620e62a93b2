"""The one table of costs: what work takes, and how much of it is allowed.

All are rough, and in nanoseconds on one core unless a line says otherwise. Every choice that
depends on effort counts it from the model with these, and never reads a clock, so that a seed
repeats its draws on any machine.
"""

# --- Evaluating a graph, for each entry and draw
OPERATION = 1
MULTIPLY_ADD = 0.1  # within a product of matrices
DISTRIBUTION = 4  # a log density, a tail or a mean
ENUMERATED_VALUE = 10  # to draw among combinations whose densities are known

# --- Compiled code, for all the lanes of one entry
COMPILED_INSTRUCTION = 0.3
COMPILED_FUNCTION = 12  # such as exp or log, where it is called and not inlined
COMPILED_PRODUCT = 0.4  # a cell of a matrix
COMPILED_POINT = 10  # to move one coordinate of one point in and out
NUMPY_CALL, NUMPY_ENTRY = 2e4, 400  # where compiled code calls back
LEAPFROG_TURN, LEAPFROG_COORDINATE = 100, 5

# --- A sparse Cholesky factor, for each draw
SOLVE_CELL, SOLVE_COLUMN = 0.5, 5
ASSEMBLE_CELL, FACTOR_COLUMN, MULTIPLIER = 0.5, 10, 2
FORM_CELL = 100  # once, to sum it over the rows and order it
PRODUCT_CELL = 0.2  # to multiply by the whole matrix, where only its parts are factored

# --- Samplers
PROPOSAL = 150
LATENT_ENTRY = 15  # to draw it beside a proposal
PRIOR_COORDINATE = 30  # to draw it as a start
EVALUATION_CALL = 3e5  # with the step of a search that it serves, whatever it computes
PROPOSAL_FIT = 3e6
ANCHOR_CALLS = 3e6  # to make sites and factor their form
ANCHOR_EVALUATIONS = 60  # of the likelihood, for the same
HAMILTONIAN_CALLS = 5e5  # of one split Hamiltonian step, whatever they compute
# What split Hamiltonian steps spend on a draw that is as good as an independent one.
HAMILTONIAN_CELL, HAMILTONIAN_ENTRY = 5, 350
GIBBS_CALL = 1e5  # one call of the evaluator, however little it computes
GENERAL_SETUP = 1.2e8  # to compile a density and warm its chains up
GENERAL_EVALUATIONS = 3  # of the density by NumPy, that the general sampler spends on a draw
FIELD_STEPS = 0.3  # how many times more, on a map, for each region across it
PROCESS_STEPS = 30  # and with a Gaussian process
NUTS_GRADIENT_EVALUATIONS = 3  # of the density, that one gradient is worth
NUTS_STEP, COMPOUND_STEP = 1e3, 2e5
MARKOV_CHAIN_EVALUATIONS = 4000  # of the density, at the least

# --- First guesses from a model's sizes alone, which choose a job's queue
PLANNED_ROW = 1e3
PLANNED_ROW_AND_DRAW = 1  # unless the likelihood is normal
PLANNED_VALUE = 150  # a stored one
WALK_STEP, WALK_ENTRY = 5e4, 10
GIBBS_ENTRY = 30
OPTIMISER_ENTRY = 5
REFIT_ROW = 4  # in one step of one bootstrap refit
PART_TOGETHER, PART_ALONE, PART_BY_PYMC = 2e6, 3e7, 5e9  # of a batch, whatever its size
SHARE = 3e8  # the parts that a worker takes at once

# --- Limits
UNNOTICED = 6e6  # worth spending for a slight gain
WORTH_A_THREAD = 2e6
QUICK_JOB = 1.5e9  # past this, a job moves to the queue for long ones
QUICK_CHAINS = 2.5e9  # the same for compiled chains, which would have to start again
CHEAP_CHAINS = 6e7  # worth spending on thinning them, for more effective draws
BY_NAME = 1e12  # what a route may spend if there is no general sampler to fall back on
SEVERAL_MODES = 1e10  # and at least, if it has modes between which chains would not mix
BATCH = 5e8  # of points; progress is reported, and a cancel noticed, between two
HAMILTONIAN_STRETCH, WALK_STRETCH = 2e8, 2e7  # the same for Markov chains
CHEAP_FORM = 1500  # for a draw: such a quadratic form is not worth diagonalising
CHEAP_RAYS = 3000  # for a point on each: such rays from a mode are followed in closer steps
CHEAP_DENSITY = 1e6  # for a point: under lifted priors, its hyperparameters climb too
CHEAP_GROUPS = 1.5e4  # for a point: with such groups, the general sampler beats Laplace proposals
COSTLY_BATCH = 5e6  # of points: past this, machine code repays its compiling in one fit
CHEAP_SEARCH = 1e7  # such a search for modes needs no help from the model's structure
WORTH_COMPILING = 2e7  # the least cost of such a search by differences of the density alone
MODE_SEARCH = 2e7  # where its size is a matter of choice
MODE_SEARCH_BESIDE_CHAIN = 5e8
START_POOL = 5e5
SINGLE_SCANS = 2e8  # for second modes of entries that must be scanned one by one
ENVELOPE_CHECK = 5e6  # of rejection sampling, before the job is accepted
EVIDENCE = 3e8  # past this, fewer proposals and so a larger error are the better bargain
CHEAP_LENGTHENING = 1.5e8  # and on running them on, if they have few
LONGER_HAMILTONIAN_RUN = 1e11
LONGER_GIBBS_RUN, LONGER_NUTS_RUN = 3e10, 2e11

# --- Results, whose costs choose between the API process and a worker. A value is a stored one.
OPEN_VALUE, OPEN_ROW = 5, 200  # to open a stored fit
OPEN_PART = 2e6  # of a batch, with its model
SUMMARY_VALUE, SUMMARY_ROW = 15, 500
DIAGNOSTICS_VALUE, DRAWS_VALUE = 80, 50
WAIC_ROW_AND_DRAW, LOO_ROW_AND_DRAW = 25, 40  # high, since a worker's kernels are much quicker
PPC_ROW, PPC_CASE = 4000, 9000
PPC_REPLICATE = 50  # for each row
NETCDF_VALUE, NETCDF_ROW, NETCDF_CASE_AND_DRAW = 10, 100, 50
SENSITIVITY_VALUE, SENSITIVITY_ROW_AND_DRAW = 400, 15
PREDICT_ROW_AND_DRAW, CONDITION_ROW_AND_DRAW = 50, 20_000
PREDICT_SENT_DRAW = 400  # for each row
EFFECTS_ROW_AND_DRAW = 40  # at each value of the variable
EFFECTS_POINTS = 10  # how many times more an average over all groups usually costs
SURVIVAL_TIME, SURVIVAL_MEDIAN = 100, 3000  # for each row and draw
QUERY_VALUE = 150  # one that is summarised
QUERY_ENTRY = 10  # one that is computed on the way
QUERY_TERM_LENGTH = 200  # characters of an expression, that count as one more term

# --- Limits of results
SLIGHT_RESULT = 5e7  # a greater cost is worth a closer look, if opening the fit takes less
QUICK_REFITS = 3e9  # past this in all, refits make way for other results
SHORT_QUERY = 2000  # characters: quick to translate twice, for the cost and for the answer
# The numbers that a query may compute in each draw: this many, and so many more for each of its
# operations and each of the fit's rows and parameters.
QUERY_SPARE_ENTRIES, QUERY_ENTRIES_BY_SIZE = 100_000, 10

# --- Work on results, in entries: rows times draws, unless a line says otherwise
ENTRIES_WORTH_THREADS = 2**18  # with no more, threads cost more than they save
VARIANCE_SHARE_ENTRIES = 2**21  # where variances differ from row to row
MOST_QUADRATURE_ENTRIES = 4_000_000_000  # times points, for one average over all groups
ENTRIES_WORTH_SPLITTING = 2**18  # with fewer, an average is not taken apart into its terms
FITTED_VALUE_ENTRIES, SHRINKAGE_ENTRIES = 2**18, 2**16
CALIBRATION_ENTRIES = 2**19  # unless more replicates are asked for
PRIOR_CHECK_ENTRIES = 2**29  # all that are computed on the way to prior predictive draws
REPORT_LOO_ENTRIES = 2**27  # past this, LOO would take longer than the rest of a report
REGRESSION_ENTRIES = 2**22  # points times rows times draws, where columns are averaged over
DENSITY_GRID_ENTRIES = 2**25  # rows times points
PRIOR_PLOT_ENTRIES = 2**22  # parameters times draws
