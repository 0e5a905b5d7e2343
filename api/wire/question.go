package wire

import (
	"cmp"
	"strconv"
)

// Question is one question that the agent asks the user in a PermissionRequest.
type Question struct {
	// Header is a short label for the question.
	Header      string           `json:"header,omitzero"`
	Question    string           `json:"question"`
	MultiSelect bool             `json:"multiSelect,omitzero"`
	Options     []QuestionOption `json:"options,omitzero"`
}

// QuestionOption is a suggested answer. An answer may also be free text.
type QuestionOption struct {
	Label       string `json:"label"`
	Description string `json:"description,omitzero"`
}

// UnattendedAnswer is what the model receives for a question that no client answered.
const UnattendedAnswer = "The user did not answer. Continue with the most reasonable choice, and state which one you made."

// BuildAnswerBallot returns the ballot that submits answers, which are keyed by
// index in r.Questions. A question with no answer gets UnattendedAnswer.
func (r *PermissionRequest) BuildAnswerBallot(answers map[int]string) Ballot {
	for _, option := range r.Options {
		if option.Kind != OptionAllowOnce {
			continue
		}
		ballot := Ballot{Outcome: Outcome{Outcome: OutcomeSelected, OptionID: option.OptionID}, Answers: map[string]string{}}
		for i := range r.Questions {
			ballot.Answers[strconv.Itoa(i)] = cmp.Or(answers[i], UnattendedAnswer)
		}
		return ballot
	}
	return Ballot{Outcome: Outcome{Outcome: OutcomeCancelled}}
}

// BuildUnansweredBallot returns the ballot for a request that no client answers. If r
// has questions, it lets the turn continue, which a cancelled outcome would end.
func (r *PermissionRequest) BuildUnansweredBallot() Ballot {
	if len(r.Questions) == 0 {
		return Ballot{Outcome: Outcome{Outcome: OutcomeCancelled}}
	}
	return r.BuildAnswerBallot(nil)
}
