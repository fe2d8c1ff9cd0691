package suite

import (
	"encoding/xml"
	"fmt"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// JUnit renders the report as CI services read it. A failed build is a test
// case with an error, so that it cannot pass for a run without tests.
func (r *Report) JUnit() ([]byte, error) {
	suite := junitSuite{Name: r.Project, Failures: r.Failed, Skipped: r.Skipped}
	total := 0.0
	for _, test := range r.Tests {
		c := junitCase{Name: test.Name, Class: r.Project, Time: seconds(test.Seconds), Output: test.Output}
		switch test.Status {
		case Failed:
			c.Failure = &junitMessage{Message: test.Reason, Text: test.Output}
		case Skipped:
			c.Skipped = &junitMessage{}
		case Passed:
		}
		total += test.Seconds
		suite.Cases = append(suite.Cases, c)
	}
	if r.Error != "" {
		suite.Errors = 1
		suite.Cases = append(suite.Cases, junitCase{Name: "build", Class: r.Project, Time: seconds(0), Error: &junitMessage{Message: r.Error}})
	}
	suite.Tests, suite.Time = len(suite.Cases), seconds(total)
	body, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return []byte(xml.Header + string(body) + "\n"), err
}

func seconds(value float64) string { return fmt.Sprintf("%.3f", value) }
