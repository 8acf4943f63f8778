site_name: edge-decide
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - Deciding: [requests.md, python.md, default-model.md, memory.md]
  - Training: [data.md, training.md, sensor-logs.md, frames.md, learning.md]
  - Connecting a machine: [serving.md, firmware.md, protocol.md, http.md, modbus.md, mqtt.md, camera.md]
  - Running a device: [service.md, models.md, journal.md, review.md, backends.md, bench.md]
  - Looking things up: [troubleshooting.md, glossary.md, performance.md, doom.md]
  - Contributing: [contributing.md, architecture.md, methods.md, add-a-head.md, add-a-link.md]
