package query

import "strings"

type systemView struct {
	source shape
	sql    string
}

// emptyView takes "a b TYPE, c TYPE". It is for what tarn has none of, but clients join with.
func emptyView(columns string) systemView {
	return systemView{sql: "SELECT " + nulls(columns) + " WHERE false"}
}

func nulls(columns string) string { return same("NULL::", columns) }

// same turns "a b X, c Y" into columns a and b, which hold X, and c, which holds Y.
func same(prefix, columns string) string {
	var list []string
	for group := range strings.SplitSeq(columns, ",") {
		words := strings.Fields(group)
		for _, name := range words[:len(words)-1] {
			list = append(list, prefix+words[len(words)-1]+" AS "+name)
		}
	}
	return strings.Join(list, ", ")
}

func fixed(columns string) string { return same("", columns) }

// systemViews have the columns of PostgreSQL 14's that clients read. The namespace has the OID 2200, and the one role 10.
// pg_type.typsql, pg_index.inddefs and pg_constraint.condef are tarn's own, for the functions that print definitions.
var systemViews = map[string]systemView{
	"schemata": {sql: `SELECT 'tarn' AS catalog_name, unnest(['information_schema', 'pg_catalog', 'tarn']) AS schema_name, 'tarn' AS schema_owner`},
	"tables": {tableSource, `SELECT 'tarn' AS table_catalog, 'tarn' AS table_schema, name AS table_name, 'BASE TABLE' AS table_type, ` +
		fixed("is_insertable_into is_typed 'NO'") + ` FROM source`},
	"columns": {columnSource, `SELECT 'tarn' AS table_catalog, 'tarn' AS table_schema, tab AS table_name, name AS column_name,
		num::INTEGER AS ordinal_position, NULL::VARCHAR AS column_default, if(keynum > 0, 'NO', 'YES') AS is_nullable,
		if(sql LIKE '%[]', 'ARRAY', sql) AS data_type, ` + nulls("character_maximum_length character_octet_length INTEGER") + `,
		CASE udt WHEN 'numeric' THEN (modifier - 4) >> 16 WHEN 'int4' THEN 32 WHEN 'int8' THEN 64 WHEN 'float4' THEN 24 WHEN 'float8' THEN 53 END AS numeric_precision,
		CASE WHEN udt = 'numeric' THEN 10 WHEN udt IN ('int4', 'int8', 'float4', 'float8') THEN 2 END AS numeric_precision_radix,
		CASE WHEN udt = 'numeric' THEN (modifier - 4) & 65535 WHEN udt IN ('int4', 'int8') THEN 0 END AS numeric_scale,
		CASE WHEN udt = 'date' THEN 0 WHEN udt LIKE 'time%' THEN 6 END AS datetime_precision, udt AS udt_name, ` +
		fixed("udt_catalog 'tarn', udt_schema 'pg_catalog', is_identity is_updatable 'NO', is_generated 'NEVER', collation_name domain_name NULL::VARCHAR") + ` FROM source`},
	"table_constraints": {tableSource, `SELECT ` + fixed("constraint_catalog constraint_schema table_catalog table_schema 'tarn'") +
		`, name || '_pkey' AS constraint_name, name AS table_name, 'PRIMARY KEY' AS constraint_type FROM source WHERE keys <> []`},
	"key_column_usage": {columnSource, `SELECT ` + fixed("constraint_catalog constraint_schema table_catalog table_schema 'tarn'") +
		`, tab || '_pkey' AS constraint_name, tab AS table_name, name AS column_name, keynum AS ordinal_position FROM source WHERE keynum > 0`},
	"views": emptyView("table_catalog table_schema table_name view_definition VARCHAR"),

	"pg_namespace": {sql: `SELECT oid::BIGINT AS oid, nspname, 10::BIGINT AS nspowner, NULL::VARCHAR[] AS nspacl
		FROM (VALUES (11, 'pg_catalog'), (2200, 'tarn'), (13000, 'information_schema')) v(oid, nspname)`},
	"pg_database": {sql: `SELECT ` + fixed(`oid 5::BIGINT, datname 'tarn', datdba 10::BIGINT, encoding 6, datcollate datctype 'C', datistemplate false,
		datallowconn true, datconnlimit -1, dattablespace 1663::BIGINT, datacl NULL::VARCHAR[]`)},
	"pg_roles": {userSource, `SELECT 10::BIGINT AS oid, coalesce(nullif(name, ''), 'tarn') AS rolname, ` + fixed(`rolinherit rolcanlogin true,
		rolsuper rolcreaterole rolcreatedb rolreplication rolbypassrls false, rolconnlimit -1, rolvaliduntil NULL::TIMESTAMPTZ`) + ` FROM source`},
	"pg_tablespace": {sql: `SELECT 1663::BIGINT AS oid, 'pg_default' AS spcname, 10::BIGINT AS spcowner`},
	"pg_class": {tableSource, `SELECT oid, name AS relname, relkind, width AS relnatts, relhasindex, if(relkind = 'i', 405, 0)::BIGINT AS relam, ` + fixed(`
		relnamespace 2200::BIGINT, relowner 10::BIGINT,
		reltype reloftype reltablespace reltoastrelid 0::BIGINT, relpages relchecks 0, reltuples -1::FLOAT, relpersistence 'p', relreplident 'd',
		relhasrules relhastriggers relhassubclass relrowsecurity relforcerowsecurity relispartition relisshared false, relispopulated true,
		relacl reloptions NULL::VARCHAR[], relpartbound NULL::VARCHAR`) + `
		FROM (SELECT oid, name, 'r' AS relkind, width, keys <> [] AS relhasindex FROM source
			UNION ALL SELECT oid + 1, name || '_pkey', 'i', len(keys)::SMALLINT, false FROM source WHERE keys <> [])`},
	"pg_tables": {tableSource, `SELECT 'tarn' AS schemaname, name AS tablename, 'tarn' AS tableowner, NULL::VARCHAR AS "tablespace", keys <> [] AS hasindexes, ` +
		fixed("hasrules hastriggers rowsecurity false") + ` FROM source`},
	"pg_attribute": {columnSource, `SELECT oid AS attrelid, name AS attname, typ AS atttypid, size AS attlen, num AS attnum, modifier AS atttypmod,
		keynum > 0 AS attnotnull, (sql LIKE '%[]')::INTEGER AS attndims, if(size < 0, 'x', 'p') AS attstorage, ` +
		fixed(`atthasdef attisdropped false, attislocal true, attidentity attgenerated attcompression '', attcollation 0::BIGINT,
		attinhcount 0, attstattarget -1, attacl attoptions attfdwoptions NULL::VARCHAR[]`) + ` FROM source`},
	"pg_type": {typeSource, `SELECT oid, name AS typname, size AS typlen, category AS typcategory, element AS typelem, list AS typarray, ',' AS typdelim,
		if(element > 0, 'array_in', name || 'in') AS typinput, if(element > 0, 'array_recv', name || 'recv') AS typreceive, ` +
		fixed(`typnamespace 11::BIGINT, typowner 10::BIGINT, typtype 'b', typisdefined true, typnotnull false,
		typrelid typbasetype typcollation 0::BIGINT, typtypmod -1, typndims 0, typdefault NULL::VARCHAR`) + `, sql AS typsql FROM source`},
	"pg_index": {tableSource, `SELECT oid + 1 AS indexrelid, oid AS indrelid, len(keys)::SMALLINT AS indnatts, len(keys)::SMALLINT AS indnkeyatts, keys AS indkey, ` +
		fixed(`indisunique indisprimary indisvalid indisready indislive indimmediate true, indisclustered indisreplident indisexclusion false,
		indclass indcollation indoption NULL::BIGINT[], indexprs indpred NULL::VARCHAR`) + `,
		[format('CREATE UNIQUE INDEX {0}_pkey ON tarn.{0} USING hash ({1})', name, array_to_string(keynames, ', '))] || keynames AS inddefs
		FROM source WHERE keys <> []`},
	"pg_constraint": {tableSource, `SELECT oid + 2 AS oid, name || '_pkey' AS conname, source.oid AS conrelid, source.oid + 1 AS conindid, keys AS conkey, ` +
		fixed(`connamespace 2200::BIGINT, contype 'p', condeferrable condeferred false, convalidated conislocal true,
		contypid conparentid confrelid 0::BIGINT, confkey NULL::SMALLINT[], confupdtype confdeltype confmatchtype conbin NULL::VARCHAR`) + `,
		'PRIMARY KEY (' || array_to_string(keynames, ', ') || ')' AS condef FROM source WHERE keys <> []`},

	"pg_am":              {sql: `SELECT 405::BIGINT AS oid, 'hash' AS amname, 'i' AS amtype`},
	"pg_attrdef":         emptyView("oid adrelid BIGINT, adnum SMALLINT, adbin VARCHAR"),
	"pg_auth_members":    emptyView("roleid member grantor BIGINT"),
	"pg_collation":       emptyView("oid collnamespace BIGINT, collname VARCHAR"),
	"pg_depend":          emptyView("classid objid objsubid refclassid refobjid refobjsubid BIGINT, deptype VARCHAR"),
	"pg_description":     emptyView("objoid classoid BIGINT, objsubid INTEGER, description VARCHAR"),
	"pg_enum":            emptyView("oid enumtypid BIGINT, enumsortorder FLOAT, enumlabel VARCHAR"),
	"pg_extension":       emptyView("oid extnamespace BIGINT, extname extversion VARCHAR"),
	"pg_inherits":        emptyView("inhrelid inhparent BIGINT, inhseqno INTEGER, inhdetachpending BOOLEAN"),
	"pg_matviews":        emptyView("schemaname matviewname matviewowner definition VARCHAR"),
	"pg_opclass":         emptyView("oid BIGINT, opcname VARCHAR, opcdefault BOOLEAN"),
	"pg_policy":          emptyView("oid polrelid BIGINT, polname polcmd polqual polwithcheck VARCHAR, polpermissive BOOLEAN, polroles BIGINT[]"),
	"pg_proc":            emptyView("oid pronamespace proowner prorettype BIGINT, proname prokind VARCHAR"),
	"pg_publication":     emptyView("oid BIGINT, pubname VARCHAR, puballtables BOOLEAN"),
	"pg_publication_rel": emptyView("oid prpubid prrelid BIGINT"),
	"pg_range":           emptyView("rngtypid rngsubtype rngmultitypid BIGINT"),
	"pg_sequence":        emptyView("seqrelid seqtypid seqstart seqincrement seqmax seqmin seqcache BIGINT, seqcycle BOOLEAN"),
	"pg_statistic_ext":   emptyView("oid stxrelid stxnamespace BIGINT, stxname VARCHAR, stxstattarget INTEGER, stxkind VARCHAR[]"),
	"pg_views":           emptyView("schemaname viewname viewowner definition VARCHAR"),
}
