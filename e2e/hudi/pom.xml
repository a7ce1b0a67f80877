<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tarn.e2e</groupId><artifactId>hudi</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId><artifactId>spark-sql_2.12</artifactId><version>3.5.6</version>
      <!-- Large, and only for streaming. -->
      <exclusions><exclusion><groupId>org.rocksdb</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
    <dependency>
      <groupId>org.apache.hudi</groupId><artifactId>hudi-spark3.5-bundle_2.12</artifactId><version>1.0.2</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>
