package slack

import (
	"context"
	"errors"
	"slices"
	"sync"

	slackapi "github.com/slack-go/slack"

	"github.com/countersign-dev/countersign/approvers"
)

// A workspace is where the app is installed. enterprise is set on Enterprise Grid.
type workspace struct{ team, enterprise string }

func workspaceOf(auth *slackapi.AuthTestResponse) *workspace {
	return &workspace{team: auth.TeamID, enterprise: auth.EnterpriseID}
}

func (a *App) workspace(ctx context.Context) (*workspace, error) {
	if home := a.home.Load(); home != nil {
		return home, nil
	}
	auth, err := a.api.authTest(ctx)
	if err != nil {
		return nil, err
	}
	if auth.TeamID == "" {
		return nil, &failure{method: "auth.test", reason: "the reply names no workspace"}
	}
	home := workspaceOf(auth)
	a.home.Store(home)
	return home, nil
}

const ofAnotherWorkspace = "a member of another workspace"

// objection says what the user is, unless that is a full, active, human member of the workspace.
func (w *workspace) objection(u *slackapi.User) string {
	member := u.TeamID == w.team
	if w.enterprise != "" && u.Enterprise.EnterpriseID == w.enterprise {
		// On Grid, team_id is any one of the user's workspaces, or the organisation.
		member = member || slices.Contains(u.Enterprise.Teams, w.team)
	}
	switch {
	case u.Deleted:
		return "deactivated"
	case u.IsBot || u.IsAppUser || u.IsWorkflowBot || u.IsConnectorBot || u.ID == "USLACKBOT":
		return "a bot"
	case u.IsStranger || !member:
		return ofAnotherWorkspace
	case u.IsRestricted || u.IsUltraRestricted:
		return "a guest"
	case u.IsInvitedUser:
		return "invited, but has not joined"
	}
	return ""
}

// vet asks Slack about the clicker and returns the objection to them, if there is one.
func (a *App) vet(ctx context.Context, c *click) (objection string, err error) {
	home, err := a.workspace(ctx)
	if err != nil {
		return "", err
	}
	// On Grid the payload may name the organisation or a sister workspace, so there only users.info decides.
	if home.enterprise == "" && slices.ContainsFunc(c.teams[:], func(team string) bool { return team != "" && team != home.team }) {
		return ofAnotherWorkspace, nil
	}
	user, err := a.api.user(ctx, c.user)
	if saidNo(err, "user_not_found", "user_not_visible") {
		return ofAnotherWorkspace, nil
	}
	if err != nil {
		return "", err
	}
	return home.objection(user), nil
}

func (a *App) nameOf(user string) string {
	if name := a.names[user]; name != "" {
		return name
	}
	return via + ":" + user
}

func (a *App) lists(need approvers.Need, person string) bool {
	return slices.Contains(a.config.Groups[need.Group].Members, person)
}

func (a *App) listedFor(card *approvers.Card, person string) bool {
	return slices.ContainsFunc(card.Needs, func(need approvers.Need) bool { return a.lists(need, person) })
}

// vouch returns the asked groups that do not list the clicker, but whose user group holds them now.
func (a *App) vouch(ctx context.Context, c *click, card *approvers.Card) (groups []string, err error) {
	person := a.nameOf(c.user)
	if c.verb != approve && a.listedFor(card, person) {
		// One group is enough to read or deny; only an approval needs every seat that it could fill.
		return nil, nil
	}
	held, errs := make([]bool, len(card.Needs)), make([]error, len(card.Needs))
	var wg sync.WaitGroup
	for i, need := range card.Needs {
		if id := a.config.Groups[need.Group].UserGroup; id != "" && !a.lists(need, person) {
			wg.Go(func() { held[i], errs[i] = a.holds(ctx, id, c.user) })
		}
	}
	wg.Wait()
	for i, need := range card.Needs {
		if held[i] {
			groups = append(groups, need.Group)
		}
	}
	return groups, errors.Join(errs...)
}

// holds asks Slack whether a user is in a user group. Clicks that overlap share
// one answer, as Slack allows few such calls; none is kept.
func (a *App) holds(ctx context.Context, userGroup, user string) (bool, error) {
	members, err, _ := a.lookups.Do(userGroup, func() (any, error) {
		return fetch(context.WithoutCancel(ctx), a.api, "usergroups.users.list", func(ctx context.Context) ([]string, error) {
			return a.api.slack.GetUserGroupMembersContext(ctx, userGroup)
		})
	})
	if saidNo(err, "no_such_subteam", "subteam_not_found") {
		a.log.Warn("a Slack user group does not exist, or is disabled", "user_group", userGroup)
		return false, nil
	}
	return err == nil && slices.Contains(members.([]string), user), err
}
