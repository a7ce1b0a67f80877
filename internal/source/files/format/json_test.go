package format

import "testing"

func TestJSONAsPeopleSaveIt(t *testing.T) {
	for name, content := range map[string]string{
		"crlf and a mark":  byteOrderMark + "{\"a\":1,\"b\":\"é]\"}\r\n\r\n   \r\n{\"a\":2}\r\n",
		"cr, no last end":  "{\"a\":1,\"b\":\"é]\"}\r{\"a\":2}",
		"utf-16":           utf16Of("{\"a\":1,\"b\":\"é]\"}\n{\"a\":2}\n", true),
		"on one line":      `{"a":1,"b":"é]"}{"a":2}`,
		"commas":           "{\"a\":1,\"b\":\"é]\"},\n{\"a\":2},\n",
		"indented":         "{\n  \"a\": 1,\n  \"b\": \"é]\"\n}\n{\n  \"a\": 2\n}\n",
		"an array":         `[{"a":1,"b":"é]"},{"a":2}]`,
		"an array in rows": "[\n  {\n    \"a\": 1,\n    \"b\": \"é]\"\n  },\n  {\"a\": 2},\n]\n",
		"several arrays":   "[]\n[{\"a\":1,\"b\":\"é]\"}]\n[{\"a\":2}]",
		"joined files":     "{\"a\":1,\"b\":\"é]\"}\n" + byteOrderMark + "{\"a\":2}\n",
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, fileOf("a.json", content), Settings{}, "a: long, b: string", "1|é]", "2|NULL")
		})
	}
}

func TestABadRecordOfJSONCostsOnlyItself(t *testing.T) {
	for bad, cause := range map[string]string{
		`{"a":`:          "expected a value, but the JSON ends",
		`{"a":"x`:        "expected a closing quote",
		`{"a":NaN}`:      `expected a value in the JSON, but found "N"`,
		`{"a":5},"b":6}`: "expected nothing more",
		"// a comment":   "a record must be a JSON object",
		"null":           "a record must be a JSON object",
		"{\n  \"a\": x,\n  \"list\": [\n    {\"a\": 7}\n  ]\n}": "expected a value",
	} {
		expect(t, fileOf("a.jsonl", "{\"a\":1}\n"+bad+"\n{\"a\":2}\n"), Settings{}, "a: long", "1", "!"+bad+"! a.jsonl, line 2: "+cause, "2")
	}
	expect(t, fileOf("a.json", `[{"a":1},{"a":[NaN,{"a":7}]},7,{"a":2}]`), Settings{},
		"a: long", "1", `!{"a":[NaN,{"a":7}]}! a.json, line 1: expected a value`, "!7! a.json, line 1: a record must", "2")
	expect(t, fileOf("a.json", "{\"a\":\"é\"}\n{\"a\":\"\xe9\"}\n"), Settings{}, "a: string", "é", "!{\"a\":\"\xe9\"}! a.json, line 2: the text is not valid UTF-8")
	cut := fileOf("a.jsonl", "{\"a\":1}\n{\"a\":2")
	cut.Final = true
	expect(t, cut, Settings{}, "a: long", "1", `!{"a":2! a.jsonl, line 2: expected a comma or }, but the JSON ends`)
}

func FuzzJSON(f *testing.F) {
	fuzzFile(f, "a.json", func(*testing.T, string) {}, "{\"a\":1}\r\n{\n \"a\":[x]\n}\n{\"b\":\"\\u00e9\"}{", `[{"a":"\"]"},7,{}]`, gzipOf("{}"), zstdOf("{}"))
}
