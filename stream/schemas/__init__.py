"""The Schema Registry, and its formats: Avro, Protobuf and JSON Schema. It knows no Kafka."""
