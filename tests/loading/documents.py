"""Small valid documents that the tests vary."""

import json

ECHO = """\
cwlVersion: v1.2
class: CommandLineTool
baseCommand: [printf, "%s|"]
inputs:
  text:
    type: string
    inputBinding:
      position: 1
  suffix:
    type: string?
    inputBinding: {position: 2}
stdout: said.txt
outputs:
  said:
    type: string
    outputBinding:
      glob: said.txt
      loadContents: true
      outputEval: $(self[0].contents)
"""

WORKFLOW = """\
cwlVersion: v1.2
class: Workflow
requirements:
  ScatterFeatureRequirement: {}
inputs:
  words: string[]
  word: string
outputs:
  result:
    type: string[]
    outputSource: many/said
steps:
  many:
    run: echo.cwl
    scatter: text
    in:
      text: words
      suffix: one/said
    out: [said]
  one:
    run: echo.cwl
    in:
      text: word
    out: [said]
"""


def mirror(inputs, version="v1.2", **fields):
    """A tool whose output `seen` is its inputs as it got them."""
    return {
        "cwlVersion": version,
        "class": "CommandLineTool",
        "baseCommand": "true",
        "inputs": inputs,
        "outputs": {"seen": {"type": "string", "outputBinding": {"outputEval": " $(inputs) ."}}},
        **fields,
    }


def seen(result):
    return json.loads(result.outputs["seen"].rstrip("."))
