# `make help` lists the targets. Each sets up what it needs in $(VENV).

PYTHON ?= python3
VENV ?= .venv
OUT ?= out
DATA ?= data/corel5k
VOC ?= data/voc1k
COCO ?= data/coco-people
IMAGECLEF ?= data/imageclef
COLLECTIONS ?= data/collections
# Further options of `ckn run`, such as RUN="--only features=bow" or RUN=--slurm.
RUN ?=

# A path may hold spaces and apostrophes. `quote` makes it one word of the shell, in which ~/ is still the home folder,
# and `target` one word of make.
comma := ,
space := $() $()
quote = $(subst '~/,~/',$(call literal,$1))
literal = '$(subst ','\'',$1)'
target = $(subst $(space),\$(space),$1)

BIN = $(call quote,$(VENV)/bin)
CKN = $(BIN)/ckn
ON_COREL = corel5k table6 table6-best table6-gap table6-unrooted table7 ablation enrichment-simulated scarce
ON_IMAGECLEF = table1 table2 table3 table4 table5 verdicts
ON_VOC = table1-voc table2-voc table3-voc table5-voc verdicts-voc ablation-voc scarce-voc
ON_COCO = ablation-coco scarce-coco scarce-curve-coco enrichment-boxes-coco

.PHONY: help install deep cluster dev demo test lint bench train-features features context model predictions scores \
	enrichment $(ON_COREL) $(ON_IMAGECLEF) $(ON_VOC) $(ON_COCO)

help:
	@echo "install, deep, cluster    ckn in VENV, alone or with an extra"
	@echo "demo, test, lint          all five stages on generated scenes; the tests; ruff and mypy"
	@echo "features, context, model, predictions, scores"
	@echo "                          the stages on DATA/train.csv and DATA/test.csv; only what is stale is rebuilt"
	@echo "$(ON_COREL)    on Corel5k in DATA"
	@echo "$(ON_IMAGECLEF)    on ImageCLEF in IMAGECLEF"
	@echo "$(ON_VOC)    on voc1k in VOC"
	@echo "$(ON_COCO)    on coco-people in COCO"
	@echo "enrichment                the ten runs on external/, dev.csv and test.csv in COLLECTIONS"
	@echo "bench                     speed beside the peers, on Corel5k in DATA; PARTS picks some"

# Setting up

INSTALLED = $(call target,$(VENV)/.installed)
EXTRA = $(call target,$(VENV)/.extra)

$(INSTALLED): setup.cfg setup.py
	$(call quote,$(PYTHON)) -m venv $(call quote,$(VENV))
	$(BIN)/python -m pip install -q -e .
	touch $(call quote,$@)

$(EXTRA)-deep $(EXTRA)-cluster $(EXTRA)-dev: $(INSTALLED)
	$(BIN)/python -m pip install -q -e '.[$(lastword $(subst -, ,$@))]'
	touch $(call quote,$@)

install: $(INSTALLED)
deep: $(EXTRA)-deep
cluster: $(EXTRA)-cluster
dev: $(EXTRA)-dev

demo: install
	$(CKN) demo -o $(call quote,$(OUT)/demo)

test: dev cluster
	$(BIN)/python -m pytest -q -n auto

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m mypy

# The extra `deep`, if any of these words calls for PyTorch.
deep_for = $(if $(filter vgg16 timm:% --device --weights,$1),deep)

# The stages

TRAIN ?= $(DATA)/train.csv
TEST ?= $(DATA)/test.csv
GRID ?= 4x5
EXTRACT_OPTIONS ?=
CONTEXT_OPTIONS ?=
TRAIN_OPTIONS ?=
ANNOTATE_OPTIONS ?=
EVALUATE_OPTIONS ?=

# Runs a ckn command, unless its options and the files that it reads, photos included, are as they were last time.
STAGE = @$(BIN)/python -m ckn_cli.commands.stage --carry $(call literal,$(EXTRACT_OPTIONS))
STAGES = $(call quote,$(OUT)/stages)
# --grid $(GRID), unless the options given name a grid themselves.
grid = $(if $(filter --grid --grid=%,$1),,--grid $(GRID)) $1

train-features: install $(call deep_for,$(subst =, ,$(subst +, ,$(EXTRACT_OPTIONS))))
	$(STAGE) extract $(call quote,$(TRAIN)) $(call grid,$(EXTRACT_OPTIONS)) -o $(STAGES)/train.npz

features: train-features
	$(STAGE) extract $(call quote,$(TEST)) --like $(STAGES)/train.npz -o $(STAGES)/test.npz

context: install
	$(STAGE) build-context $(call grid,$(CONTEXT_OPTIONS)) -o $(STAGES)/context.npz

model: train-features $(if $(CONTEXT_OPTIONS),context)
	$(STAGE) train $(STAGES)/train.npz $(call quote,$(TRAIN)) $(if $(CONTEXT_OPTIONS),--context $(STAGES)/context.npz) \
		$(TRAIN_OPTIONS) -o $(STAGES)/model.npz

predictions: model features
	$(STAGE) annotate $(STAGES)/model.npz $(STAGES)/test.npz $(ANNOTATE_OPTIONS) -o $(STAGES)/predictions.npz

scores: predictions
	$(STAGE) evaluate $(STAGES)/predictions.npz $(call quote,$(TEST)) $(EVALUATE_OPTIONS)

# The experiments

EXPERIMENT = $(CKN) run experiments/$(patsubst %-coco,%,$(@:-voc=)).toml \
	--cache $(call quote,$(OUT)/cache) -o $(call quote,$(OUT)/$@) $(RUN)

# The features that RUN names. If it names none, the papers' tables use vgg16.
RUN_WORDS = $(subst --only=,,$(subst --set=,,$(subst ",,$(subst ',,$(RUN)))))
FEATURES = $(subst +, ,$(subst $(comma), ,$(patsubst features=%,%,$(filter features=%,$(RUN_WORDS)))))
WITH_VGG = table1 table4 table5 table6 table6-best table6-gap table7 verdicts verdicts-voc \
	enrichment enrichment-simulated enrichment-boxes-coco

$(WITH_VGG): $(call deep_for,$(or $(FEATURES),vgg16))
$(ON_COREL) $(ON_IMAGECLEF) $(ON_VOC) $(ON_COCO): $(call deep_for,$(FEATURES) $(subst =, ,$(RUN_WORDS)))

table1-voc table5-voc: EXPERIMENT += $(if $(FEATURES),,--only features=bow)

$(ON_COREL): install
	$(EXPERIMENT) --data $(call quote,$(DATA))

$(ON_IMAGECLEF): install
	$(EXPERIMENT) --data $(call quote,$(IMAGECLEF))

$(ON_VOC): install
	$(EXPERIMENT) --data $(call quote,$(VOC)) --split train=train.csv --split test=val.csv

$(ON_COCO): install
	$(EXPERIMENT) --data $(call quote,$(COCO)) --split train=train.csv --split test=test.csv

enrichment: install
	$(EXPERIMENT) --data $(call quote,$(COLLECTIONS))

# The benchmark. Its peers have an environment of their own, as LibMultiLabel's liblinear clashes with others.

PEERS ?= .venv-peers
PARTS ?=

$(call target,$(PEERS)/.installed): benchmarks/peers/requirements.txt
	$(call quote,$(PYTHON)) -m venv $(call quote,$(PEERS))
	$(call quote,$(PEERS))/bin/python -m pip install -q -r $<
	touch $(call quote,$@)

bench: deep $(call target,$(PEERS)/.installed)
	$(BIN)/python -m benchmarks --data $(call quote,$(DATA)) --features-dir $(call quote,$(OUT)/bench) \
		--peers-python $(call quote,$(PEERS))/bin/python $(PARTS)
