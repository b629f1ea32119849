# The stock RocketMQ and MQTT clients: their tests, their linters, and the schema.
# These targets need Python 3.11, Node.js 20.19, JDK 17 and Maven, or later
# versions. They install the rest into folders that git ignores.

CLIENTS := .cache/clients
BUF := go run github.com/bufbuild/buf/cmd/buf@v1.75.0

PYTHON_CLIENT := $(CLIENTS)/python/.installed
NODE_CLIENT := examples/nodejs/node_modules/.installed
NODE_EXAMPLE := examples/nodejs/dist/worker.js
JAVA_EXAMPLE := examples/java/target/.built
JAVA_DRIVER := $(CLIENTS)/java/Driver.class
MQTT_JS := $(CLIENTS)/mqttjs/.installed
ESLINT := $(CLIENTS)/eslint/.installed

# Every file of these kinds that git tracks or would track.
client_sources = $(shell git ls-files --cached --others --exclude-standard $(1))

.PHONY: clients test-clients lint-clients proto

clients: $(PYTHON_CLIENT) $(NODE_EXAMPLE) $(JAVA_DRIVER) $(MQTT_JS) mosquitto

# The tests mostly wait on the clients' timers, so more run at once than there are cores.
test-clients: clients
	go test -tags clients -count=1 -parallel 4 ./e2e/clients

lint-clients: $(PYTHON_CLIENT) $(NODE_CLIENT) $(ESLINT)
	$(CLIENTS)/python/bin/ruff check --config e2e/clients/lint/ruff.toml $(call client_sources,'*.py')
	$(CLIENTS)/python/bin/ruff format --check --config e2e/clients/lint/ruff.toml $(call client_sources,'*.py')
	$(CLIENTS)/python/bin/mypy --strict --config-file e2e/clients/lint/mypy.ini $(call client_sources,'*.py' ':!e2e') e2e/clients/drivers/mqtt_driver.py
	$(CLIENTS)/eslint/node_modules/.bin/eslint --max-warnings 0 --config $(CLIENTS)/eslint/eslint.config.mjs \
		$(call client_sources,'*.ts' '*.js' '*.cjs' '*.mjs')
	cd examples/nodejs && node_modules/.bin/tsc --noEmit

proto:
	cd proto && $(BUF) lint && $(BUF) generate
	cd internal/pb/rocketmqpb && perl -pi -e 's/DescBuilder\{$$/$$&\nFileRegistry: Files,/; s/TypeBuilder\{$$/$$&\nTypeRegistry: Types,/' *.pb.go && gofmt -w .

$(PYTHON_CLIENT): e2e/clients/requirements.txt examples/python/requirements.txt examples/asyncio-worker/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE_CLIENT): examples/nodejs/package.json examples/nodejs/package-lock.json
	cd examples/nodejs && npm ci --no-audit --no-fund
	touch $@

$(NODE_EXAMPLE): examples/nodejs/worker.ts examples/nodejs/tsconfig.json $(NODE_CLIENT)
	cd examples/nodejs && npm run --silent build

$(JAVA_EXAMPLE): examples/java/pom.xml examples/java/src/main/java/Worker.java
	rm -rf $(@D)
	cd examples/java && mvn --batch-mode --quiet compile
	touch $@

$(JAVA_DRIVER): e2e/clients/drivers/Driver.java $(JAVA_EXAMPLE)
	mkdir -p $(@D)
	javac -cp 'examples/java/target/dependency/*' -d $(@D) $<

$(MQTT_JS): $(addprefix e2e/clients/mqttjs/,package.json package-lock.json)
$(ESLINT): $(addprefix e2e/clients/lint/,package.json package-lock.json eslint.config.mjs)

# Some npm packages hold Go files. Under .cache, "go test ./..." does not see them.
$(MQTT_JS) $(ESLINT):
	mkdir -p $(@D)
	cp $^ $(@D)
	cd $(@D) && npm ci --no-audit --no-fund
	touch $@
