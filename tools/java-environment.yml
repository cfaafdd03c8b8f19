# The JVM for Spark, and the client that fetches jars from Maven Central.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=17.0
  - maven=3.9
