# `make help` lists the targets. Each sets up what it needs in $(VENV).

PYTHON ?= python3
VENV ?= .venv
OUT ?= out
DATA ?= data/corel5k
VOC ?= data/voc1k
IMAGECLEF ?= data/imageclef
COLLECTIONS ?= data/collections
# Further options of `ckn run`, such as RUN="--only features=bow" or RUN=--slurm.
RUN ?=

CKN = $(VENV)/bin/ckn
EXPERIMENT = $(CKN) run experiments/$(@:-voc=).toml --cache "$(OUT)/cache" -o "$(OUT)/$@" $(RUN)
ON_COREL = corel5k table6 table7 ablation enrichment-simulated
ON_IMAGECLEF = table1 table2 table3 table4 table5
ON_VOC = table1-voc table2-voc table3-voc table5-voc ablation-voc

.PHONY: help install deep cluster demo test lint bench features context model predictions scores enrichment FORCE \
	$(ON_COREL) $(ON_IMAGECLEF) $(ON_VOC)

help:
	@echo "install, deep, cluster    ckn in $(VENV), alone or with an extra"
	@echo "demo, test, lint          all five stages on generated scenes; the tests; ruff and mypy"
	@echo "features, context, model, predictions, scores"
	@echo "                          the stages on DATA/train.csv and DATA/test.csv; only what is stale is rebuilt"
	@echo "$(ON_COREL)    on Corel5k in DATA"
	@echo "$(ON_IMAGECLEF)    on ImageCLEF in IMAGECLEF"
	@echo "$(ON_VOC)    on voc1k in VOC"
	@echo "enrichment                the ten runs on external/, dev.csv and test.csv in COLLECTIONS"
	@echo "bench                     speed beside the peers, on Corel5k in DATA; PARTS picks some"

# Setting up

$(VENV)/.installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -e .
	touch $@

$(VENV)/.extra-%: $(VENV)/.installed
	$(VENV)/bin/pip install -q -e '.[$*]'
	touch $@

install: $(VENV)/.installed
deep: $(VENV)/.extra-deep
cluster: $(VENV)/.extra-cluster

demo: install
	$(CKN) demo -o "$(OUT)/demo"

test: $(VENV)/.extra-dev cluster
	$(VENV)/bin/pytest -q

lint: $(VENV)/.extra-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# The stages

TRAIN ?= $(DATA)/train.csv
TEST ?= $(DATA)/test.csv
GRID ?= 4x5
EXTRACT_OPTIONS ?=
CONTEXT_OPTIONS ?=
TRAIN_OPTIONS ?=
ANNOTATE_OPTIONS ?=
STAGES = $(OUT)/stages

train_LINE = extract $(TRAIN) --grid $(GRID) $(EXTRACT_OPTIONS)
test_LINE = extract $(TEST) --like $(STAGES)/train.npz
context_LINE = build-context --grid $(GRID) $(CONTEXT_OPTIONS)
model_LINE = train $(STAGES)/train.npz $(TRAIN) $(if $(CONTEXT_OPTIONS),--context $(STAGES)/context.npz) $(TRAIN_OPTIONS)
predictions_LINE = annotate $(STAGES)/model.npz $(STAGES)/test.npz $(ANNOTATE_OPTIONS)

# A stage's command line is kept in a file that changes only when the line does, so new options make it stale.
.PRECIOUS: $(STAGES)/%.line
$(STAGES)/%.line: FORCE
	@mkdir -p $(@D)
	@echo '$($*_LINE)' | cmp -s - $@ || echo '$($*_LINE)' > $@

$(STAGES)/%.npz: $(STAGES)/%.line | install
	$(CKN) $($*_LINE) -o $@

$(STAGES)/train.npz: $(TRAIN)
$(STAGES)/test.npz: $(TEST) $(STAGES)/train.npz
$(STAGES)/model.npz: $(STAGES)/train.npz $(if $(CONTEXT_OPTIONS),$(STAGES)/context.npz)
$(STAGES)/predictions.npz: $(STAGES)/model.npz $(STAGES)/test.npz

features: $(STAGES)/train.npz $(STAGES)/test.npz
context model predictions: %: $(STAGES)/%.npz
scores: predictions
	$(CKN) evaluate $(STAGES)/predictions.npz $(TEST)

# The experiments

table1 table4 table5 table6 table7 ablation ablation-voc enrichment enrichment-simulated: deep

$(ON_COREL): install
	$(EXPERIMENT) --data "$(DATA)"

$(ON_IMAGECLEF): install
	$(EXPERIMENT) --data "$(IMAGECLEF)"

table1-voc table5-voc: EXPERIMENT += --only features=bow
ablation-voc: EXPERIMENT += --set top=thresholds
$(ON_VOC): install
	$(EXPERIMENT) --data "$(VOC)" --split train=train.csv --split test=val.csv

enrichment: install
	$(EXPERIMENT) --data "$(COLLECTIONS)"

# The benchmark. Its peers have an environment of their own, as LibMultiLabel's liblinear clashes with others.

PEERS ?= .venv-peers
PARTS ?=

$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	touch $@

bench: deep $(PEERS)/.installed
	$(VENV)/bin/python -m benchmarks --data "$(DATA)" --features-dir "$(OUT)/bench" --peers-python $(PEERS)/bin/python $(PARTS)
