// Package e2e tests the tarn binary against real Apache Kafka, PostgreSQL, MySQL, Debezium, MinIO and
// Iceberg's own REST catalog, and reads its tables with Spark and pyiceberg as well as with tarn sql:
//
//	go test -tags e2e ./e2e
//
// It needs JDK 17, Maven, Python 3.11, PostgreSQL 14 or later, and micromamba or MinIO and MySQL. The first run
// installs the rest under ~/.cache/tarn-e2e.
// Servers listen on free loopback ports and end with the tests. A missing server is a failure, never a skip.
package e2e
