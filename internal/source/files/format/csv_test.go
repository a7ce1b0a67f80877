package format

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tarnstream/tarn/internal/decode"
	"github.com/tarnstream/tarn/internal/record"
)

func utf16Of(text string, littleEndian bool) string {
	encoded, _ := unicode.UTF16(unicode.Endianness(littleEndian), unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const plain = "id,name,price\n1,\"Zoë, Jr\",1234.5\n2,Bo,7\n"
	const columns, first, second = "id: long, name: string, price: double", "1|Zoë, Jr|1234.5", "2|Bo|7"
	for name, content := range map[string]string{
		"plain":                   plain,
		"mark":                    byteOrderMark + plain,
		"utf-16 le":               utf16Of(plain, true),
		"utf-16 be":               utf16Of(plain, false),
		"utf-16 without a mark":   utf16Of(plain, true)[2:],
		"crlf":                    strings.ReplaceAll(plain, "\n", "\r\n"),
		"cr":                      strings.ReplaceAll(plain, "\n", "\r"),
		"no last line end":        strings.TrimSpace(plain),
		"blank lines":             "\n" + strings.ReplaceAll(plain, "\n", "\n\n  \n,,\n"),
		"trailing delimiters":     strings.ReplaceAll(plain, "\n", ",\n"),
		"one after the header":    strings.Replace(plain, "\n", ",\n", 1),
		"one after each row":      "id,name,price\n1,\"Zoë, Jr\",1234.5,\n2,Bo,7,\n",
		"comments":                "# Exported: 2024-01-31\n# By: Ann, Bo, Cy\n" + plain,
		"tabs":                    "id\tname\tprice\n1\tZoë, Jr\t1234.5\n2\tBo\t7\n",
		"pipes":                   "id|name|price\n1|Zoë, Jr|1234.5\n2|Bo|7\n",
		"decimal commas":          "id;name;price\n1;Zoë, Jr;1234,5\n2;Bo;7\n",
		"thousands points":        "id;name;price\n1;Zoë, Jr;1.234,5\n2;Bo;7\n",
		"thousands spaces":        "id;name;price\n1;Zoë, Jr;1\u00a0234,5\n2;Bo;7\n",
		"thousands commas":        strings.Replace(plain, "1234.5", `"1,234.50"`, 1),
		"exponents":               "id,name,price\n1,\"Zoë, Jr\",1.2345E+03\n2,Bo,7E+00\n",
		"excel's hint":            "sep=^\r\nid^name^price\r\n1^Zoë, Jr^1234.5\r\n2^Bo^7\r\n",
		"all in quotes":           "\"id\",\"name\",\"price\"\n\"1\",\"Zoë, Jr\",\"1234.5\"\n\"2\",\"Bo\",\"7\"\n",
		"padded":                  "id , \"name \", price\u00a0\n1, \"Zoë, Jr\" , 1234.5\n 2 , Bo , 7\n",
		"joined with two headers": strings.Replace(plain, "2,Bo", byteOrderMark+"id,name,price\n2,Bo", 1),
	} {
		t.Run(name, func(t *testing.T) { expect(t, fileOf("a.csv", content), Settings{}, columns, first, second) })
	}
	expect(t, fileOf("a.csv", strings.Replace(plain, "ë", "\xeb", 1)), Settings{}, columns, first, second, "?the text is not UTF-8, so it is read as Windows-1252")
	expect(t, fileOf("a.csv", "Sales report,,\n,,\n"+plain), Settings{},
		"!Sales report,,! a.csv, line 1: the row is above the header, which is on line 3", columns, first, second)
	expect(t, fileOf("a.csv", "Who,,Amounts\n"+plain), Settings{}, "!Who,,Amounts! a.csv, line 1: the row is above", columns, first, second)
	expect(t, fileOf("a.csv", strings.Replace(plain, "\n", "\n,,EUR\n", 1)), Settings{}, "!,,EUR! a.csv, line 2: the row holds units", columns, first, second)
	expect(t, fileOf("a.csv", plain+"Total,,1241.5\n"), Settings{}, columns, first, second, "!Total,,1241.5! a.csv, line 4: the row is the total")
}

func TestCSVLayouts(t *testing.T) {
	for _, c := range []struct {
		name, content string
		settings      Settings
		want          []string
	}{
		{content: "a,b\n\"x\r\n\"\"y\"\"\",5\" pipe\n", want: []string{"a: string, b: string", "x\r\n\"y\"|5\" pipe"}},
		{content: ",id,id,,empty\n0,1,2,x,\n", want: []string{"column_1: long, id: long, id_2: long, column_4: string, empty: unknown", "0|1|2|x|NULL"}},
		{content: "#id,name\n#1,x\n#2,y\n", want: []string{"#id: string, name: string", "#1|x", "#2|y"}},
		{content: "name,,\nAnn,Rome,IT\nBo,Oslo,NO\n", want: []string{"name: string, column_2: string, column_3: string", "Ann|Rome|IT", "Bo|Oslo|NO"}},
		{content: "land,2023,2024\nNA,5,NA\nDE,6,7\n", want: []string{"land: string, 2023: long, 2024: long", "NA|5|NULL", "DE|6|7"}},
		{content: "Ann,1990\nBo,1985\n", want: []string{"column_1: string, column_2: long", "Ann|1990", "Bo|1985", "?line 1 has values, so it is no header"}},
		{content: "brand,n\nShell,1\nBP,2\nTotal,4\n", want: []string{"brand: string, n: long", "Shell|1", "BP|2", "Total|4"}},
		{content: "tags\na|b\nc;d\n", want: []string{"tags: string", "a|b", "c;d"}},
		{content: "a,b\n"},
		{content: "due_date,day,pay\n45322,31.01.2024,$5\n", want: []string{
			"due_date: long, day: string, pay: string", "45322|31.01.2024|$5",
			`?column "due_date" holds numbers such as 45322`, `?column "day" stays text, as "31.01.2024" is not a date in ISO`, `?column "pay" stays text, as "$5" has a unit`,
		}},
		{content: "a,b,c\nx,\"y\",1\n\"\",\"\",2\n,,3\n", want: []string{"a: string, b: string, c: long", "x|y|1", "|NULL|2", "NULL|NULL|3"}},
		{name: "a.tsv", content: "a\tb\n\"Al\" Y\t\"x\ty\"\n", want: []string{"a: string, b: string", "\"Al\" Y|x\ty"}},
		{name: "a.tsv", content: "name\nSmith, Jo\n", want: []string{"name: string", "Smith, Jo"}},

		{content: "a,b\n1,x\n2\n3,y,z\n4,z,\n5,w\n6,v\n", want: []string{
			"a: long, b: string", "1|x", "!2! a.csv, line 3: line 1 has 2 fields with ',' between them, and this row has 1",
			"!3,y,z! a.csv, line 4:", "!4,z,! a.csv, line 5:", "5|w", "6|v",
		}},
		{content: "a,b\n1,\"x\n2,y\n3,\"z\"\n", want: []string{"!1,\"x! a.csv, line 2: a quote is never closed", "a: long, b: string", "2|y", "3|z"}},
		{content: "a,b\n1,\"x \\\"y\\\"\"\n2,y\n", want: []string{`!1,"x \"y\""! a.csv, line 2: text follows a closing quote`, "a: long, b: string", "2|y"}},
		{content: "a\né\n\xe9\n", want: []string{"a: string", "é", "!\xe9! a.csv, line 3: the text is not valid UTF-8"}},
		{content: "a\n\xcc\xe8\xf0\xe0\n", want: []string{"!\xcc\xe8\xf0\xe0! a.csv, line 2: the text is not valid UTF-8; set encoding"}},

		{content: "a\n\xcc\xe8\xf0\xe0\n", settings: Settings{Encoding: "windows-1251"}, want: []string{"a: string", "Мира"}},
		{content: "a\n\xe9\n", settings: Settings{Encoding: "utf-8"}, want: []string{"!\xe9!"}},
		{content: "a,b\n1,\"x \\\"y\\\" \\\\ \\z\"\n", settings: Settings{CSV: CSV{Escape: `\`}}, want: []string{"a: long, b: string", `1|x "y" \ \z`}},
		{content: "a:b\n\"x: y \n", settings: Settings{CSV: CSV{Delimiter: ":", Quote: "none", KeepSpaces: true}}, want: []string{"a: string, b: string", `"x| y `}},
		{content: "x,y\nAnn,Rome\n", settings: Settings{CSV: CSV{Header: new(false), SkipLines: 1}}, want: []string{"column_1: string, column_2: string", "Ann|Rome"}},
		{content: "0,1\n5,6\n", settings: Settings{CSV: CSV{Header: new(true)}}, want: []string{"0: long, 1: long", "5|6"}},
		{content: "a,b\n-,-\n1,\n,x\n", settings: Settings{CSV: CSV{NullText: []string{"-"}}}, want: []string{"a: long, b: string", "NULL|NULL", "1|", "NULL|x"}},
		{content: "a;b\n1.234;1,234\n", want: []string{"a: string, b: string", "1.234|1,234", `?column "a" stays text, as the points`, `?column "b" stays`}},
		{content: "a;b\n1.234;1,234\n", settings: Settings{CSV: CSV{Decimal: "comma"}}, want: []string{"a: long, b: double", "1234|1.234"}},
		{content: "a;b;c\n1.234;1,234;2,5\n", want: []string{"a: string, b: double, c: double", "1.234|1.234|2.5", `?column "a" stays`}},
	} {
		t.Run(c.content, func(t *testing.T) { expect(t, fileOf(cmp.Or(c.name, "a.csv"), c.content), c.settings, c.want...) })
	}
}

func TestNoValueIsSpoiled(t *testing.T) {
	// Each case is a column's cells, its type, and its values if they are not the cells.
	for _, c := range [][3]string{
		{"1 -2 9223372036854775807", "long"},
		{"12345 01234", "string"},
		{"4912345 +4912345", "string"},
		{"1 9223372036854775808", "string"},
		{"1 1E5", "string"},
		{"1 0x1F", "string"},
		{"1 1.", "string"},
		{"192.168.100.200", "string"},
		{"1,2 3", "string"},
		{"1,234 5", "string"},
		{"1.5 1.0e999", "string"},
		{"1.234 .5 1e-05 −3 0.30000000000000004", "double", "1.234 0.5 0.00001 -3 0.30000000000000004"},
		{"1 NaN -inf n/a", "double", "1 NaN -Inf NULL"},
		{"0.5 9007199254740993", "decimal(38,1)", "0.5 9007199254740993.0"},
		{"nan inf", "string"},
		{"NA NULL", "string"},
		{"TRUE false True", "boolean", "true false true"},
		{"true 1", "string"},
		{"2024-02-29 0001-01-01", "date"},
		{"2024-02-29 2023-02-29", "string"},
		{"2024-01-31 0000-00-00", "string"},
		{"01/02/2024 31/01/2024", "string"},
		{"09:30:00 23:59:59.5", "time"},
		{"10:30 11:45", "string"},
		{"2024-01-31 2024-01-31T09:30 2024-01-31T09:30:01.123456000", "timestamp", "2024-01-31T00:00:00 2024-01-31T09:30:00 2024-01-31T09:30:01.123456"},
		{"2024-01-31T09:30:00Z 2024-01-31T09:30:00+0530 2024-01-31T09:30:00-05", "timestamptz", "2024-01-31T09:30:00Z 2024-01-31T04:00:00Z 2024-01-31T14:30:00Z"},
		{"2024-01-31T09:30:00Z 2024-01-31T09:30:00", "string"},
		{"2024-01-31T09:30:00.1234567", "string"},
	} {
		cells := strings.Fields(c[0])
		msgs, _, err := readAll(fileOf("a.csv", "v\n\""+strings.Join(cells, "\"\n\"")+"\"\n"), Settings{}, 0)
		if got, want := strings.Join(show(t, msgs), " "), "v: "+c[1]+" "+cmp.Or(c[2], c[0]); err != nil || got != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
			continue
		}
		run, _ := decode.New(decode.Settings{}, decode.Value, "t", nil, nil).Decode(t.Context(), msgs)
		for i, cell := range cells {
			if got := record.Text(decode.SpellingOf(run, msgs).Of(run.Columns[0]), i); got != cell {
				t.Errorf("as text, %s is %s", cell, got)
			}
		}
	}
}

func TestTheLastRowDecidesToo(t *testing.T) {
	msgs, notes, err := readAll(fileOf("a.csv", "zip\n"+strings.Repeat("12345\n", 5000)+"K1A 0B1\n"), Settings{}, 0)
	if got := show(t, msgs); err != nil || len(got) != 5002 || got[0] != "zip: string" || len(notes) != 1 || !strings.Contains(notes[0], `line 5002 "K1A 0B1"`) {
		t.Errorf("got %d lines, the notes %q and %v", len(got), notes, err)
	}
}

func FuzzCSV(f *testing.F) {
	refusedByDecode := regexp.MustCompile(`(?s)^!\{.*\}! row: `)
	fuzzFile(f, "a.csv", func(t *testing.T, line string) {
		if refusedByDecode.MatchString(line) {
			t.Fatalf("a value does not fit the type that was inferred for it: %s", line)
		}
	}, "sep=;\r\nTitle\r\n\r\na;b;;b\r\n1,5;\"x\"\"\r\n\";2024-01-31;TRUE\r\n1.234,50;\xe9;2024-01-31 10:00:00.5;NA\r\nTotal;\"",
		"# c\na,b,c\n1e-05,2024-01-31T10:00+01:00,10:00:00\n0.12345678901234567890,,\n", utf16Of("a\tb\n1\t2", true))
}
