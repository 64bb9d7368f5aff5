package config

import (
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/internal/suggest"
)

// DefaultGroup is asked when policy names no other.
const DefaultGroup = "default"

// An Agent proposes actions.
type Agent struct {
	Token Secret
	// Owner is one of the people, or "".
	Owner string
}

// A Person reviews actions and votes on them.
type Person struct {
	Token Secret
}

// A Group is a set of people whom policy can ask.
type Group struct {
	Members []string
}

const tokenRemedy = `add token: "env:NAME" or token: "file:PATH"`

func readPeople(v value) map[string]Person {
	return named(v, func(_ string, v value) Person {
		s := v.section()
		defer s.close()
		return Person{Token: s.need("token", tokenRemedy).token()}
	})
}

func readAgents(v value, people map[string]Person) map[string]Agent {
	return named(v, func(name string, v value) Agent {
		if _, taken := people[name]; taken {
			v.fault("a person has this name too; rename one, so that the record tells them apart")
		}
		s := v.section()
		defer s.close()
		return Agent{Token: s.need("token", tokenRemedy).token(), Owner: s.key("owner").person(people)}
	})
}

func readGroups(v value, people map[string]Person) map[string]Group {
	groups := named(v, func(_ string, v value) Group {
		s := v.section()
		defer s.close()
		return Group{Members: readMembers(s.need("members", membersRemedy), people)}
	})
	if _, ok := groups[DefaultGroup]; !ok && (v.empty() || len(groups) > 0) {
		v.below(DefaultGroup).fault(`missing; add "default: {members: [NAME]}" under groups: it decides what no rule covers`)
	}
	return groups
}

const membersRemedy = "list at least one of the people, as in members: [NAME]"

func readMembers(v value, people map[string]Person) []string {
	if v.node != nil && v.empty() {
		v.fault("is empty; %s", membersRemedy)
	}
	var members []string
	for _, item := range v.items() {
		name := item.person(people)
		if name != "" && slices.Contains(members, name) {
			item.fault("%q is listed twice; remove one, since nobody counts twice", name)
		}
		members = append(members, name)
	}
	return members
}

func (v value) person(people map[string]Person) string {
	name := v.text()
	if _, listed := people[name]; name != "" && !listed {
		v.fault("%q is not under people; %s", name, suggest.Hint(name, slices.Collect(maps.Keys(people))))
	}
	return name
}
